//! The part of CloudWatch's metric math that the template uses. Any other syntax panics.

/// Returns the value of `expression` for one period. `None` is a missing data point.
pub fn evaluate_expression(expression: &str, get_value: &dyn Fn(&str) -> Option<f64>) -> Option<f64> {
    let expression = expression.trim();
    let evaluate = |operand| evaluate_expression(operand, get_value);
    if let Some(arguments) = expression.strip_prefix("IF(").and_then(|rest| rest.strip_suffix(')')) {
        let [condition, if_true, if_false] = arguments.split(',').collect::<Vec<_>>()[..] else {
            panic!("IF needs three arguments without nested commas: {expression}")
        };
        return evaluate(if evaluate(condition)? == 0.0 { if_false } else { if_true });
    }
    if let Some(arguments) = expression.strip_prefix("FILL(").and_then(|rest| rest.strip_suffix(')')) {
        let (series, filler) = arguments.split_once(',').expect("FILL has two arguments");
        return evaluate(series).or(evaluate(filler));
    }
    if let Some((left, right)) = expression.split_once(">=") {
        return Some(f64::from(evaluate(left)? >= evaluate(right)?));
    }
    if let Some((dividend, divisor)) = expression.rsplit_once('/') {
        // Arithmetic treats a missing value as 0, and a division by 0 has no data point.
        let divisor = evaluate(divisor).filter(|divisor| *divisor != 0.0)?;
        return Some(evaluate(dividend).unwrap_or(0.0) / divisor);
    }
    expression.parse().ok().or_else(|| get_value(expression))
}

#[test]
fn expression_has_no_data_point_without_its_condition_or_its_divisor() {
    let evaluate = |left, right| {
        evaluate_expression("IF(left >= 3, left / right, 0)", &|id| if id == "left" { left } else { right })
    };
    assert_eq!(evaluate(Some(3.0), Some(12.0)), Some(0.25));
    assert_eq!(evaluate(Some(2.0), Some(2.0)), Some(0.0));
    assert_eq!(evaluate(None, Some(2.0)), None);
    assert_eq!(evaluate(Some(3.0), None), None);
}
