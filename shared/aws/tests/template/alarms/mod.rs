//! Each alarm, evaluated against the metrics of a simulated stack.

mod alarm;
mod metric_math;
mod metric_store;
mod scenarios;
mod stack;
