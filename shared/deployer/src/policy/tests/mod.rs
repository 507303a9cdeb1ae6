mod checks;
mod commit_graph;
mod confirmations;
mod decision;
mod fixtures;
mod tags;
