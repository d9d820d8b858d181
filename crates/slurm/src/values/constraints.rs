//! Conditions on node features, as `--constraint` and `--prefer` take them.

use drover_model::limits::{MAX_CONSTRAINT_DEPTH, MAX_TEXT_BYTES};
use drover_model::{Constraint, FeatureRule};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConstraintError {
    #[error("write feature names joined by & or |, with parentheses to group them")]
    Syntax,
    #[error("the bracket form of a constraint, as in [rack1|rack2], is not supported by Drover")]
    Brackets,
    #[error("a node count in a constraint, as in graphics*4, is not supported by Drover")]
    Count,
    #[error("a constraint may nest {MAX_CONSTRAINT_DEPTH} levels deep and be {MAX_TEXT_BYTES} bytes long")]
    TooLarge,
}

/// Features joined by `&` (or `,`) and `|`, which bind equally, from left to right.
pub fn constraint(text: &str) -> Result<Constraint, ConstraintError> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(ConstraintError::TooLarge);
    } else if text.contains(['[', ']']) {
        return Err(ConstraintError::Brackets);
    } else if text.contains('*') {
        return Err(ConstraintError::Count);
    }
    let text = text.replace(',', "&");
    let mut rest = text.strip_suffix(['&', '|']).unwrap_or(&text);
    let rule = expression(&mut rest, 0)?;
    if rest.is_empty() { Ok(Constraint { text, rule, mix: None }) } else { Err(ConstraintError::Syntax) }
}

fn expression(rest: &mut &str, parentheses: usize) -> Result<FeatureRule, ConstraintError> {
    let mut rule = term(rest, parentheses)?;
    while let Some(after) = rest.strip_prefix(['&', '|']) {
        let all = rest.starts_with('&');
        *rest = after;
        let mut rules = match (rule, all) {
            (FeatureRule::All(rules), true) | (FeatureRule::Any(rules), false) => rules,
            (other, _) => vec![other],
        };
        rules.push(term(rest, parentheses)?);
        rule = if all { FeatureRule::All(rules) } else { FeatureRule::Any(rules) };
        if depth(&rule) > MAX_CONSTRAINT_DEPTH {
            return Err(ConstraintError::TooLarge);
        }
    }
    Ok(rule)
}

fn term(rest: &mut &str, parentheses: usize) -> Result<FeatureRule, ConstraintError> {
    if let Some(inside) = rest.strip_prefix('(') {
        if parentheses == MAX_CONSTRAINT_DEPTH {
            return Err(ConstraintError::TooLarge);
        }
        *rest = inside;
        let rule = expression(rest, parentheses + 1)?;
        *rest = rest.strip_prefix(')').ok_or(ConstraintError::Syntax)?;
        return Ok(rule);
    }
    let (name, after) = rest.split_at(rest.find(['&', '|', '(', ')']).unwrap_or(rest.len()));
    if name.is_empty() || name.contains(char::is_whitespace) {
        return Err(ConstraintError::Syntax);
    }
    *rest = after;
    Ok(FeatureRule::Has(name.into()))
}

fn depth(rule: &FeatureRule) -> usize {
    match rule {
        FeatureRule::Has(_) => 0,
        FeatureRule::All(rules) | FeatureRule::Any(rules) => 1 + rules.iter().map(depth).max().unwrap_or(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_apply_from_left_to_right() {
        for (text, features, admitted) in [
            ("a&b|c", "c", true),
            ("a|b&c", "a", false),
            ("a|b&c", "a c", true),
            ("a|(b&c)", "a", true),
            ("a,b", "a", false),
        ] {
            let features: Vec<_> = features.split(' ').map(String::from).collect();
            assert_eq!(constraint(text).unwrap().rule.admits(&features), admitted, "{text}");
        }
        assert_eq!(constraint("cpu,fast").unwrap().text, "cpu&fast");
    }

    #[test]
    fn each_refusal_names_its_cause() {
        for text in ["", "(cpu", "cpu)", "cpu fast", "cpu||fast", "a(b)"] {
            assert_eq!(constraint(text), Err(ConstraintError::Syntax), "{text}");
        }
        assert_eq!(constraint("[a|b]"), Err(ConstraintError::Brackets));
        assert_eq!(constraint("a*2"), Err(ConstraintError::Count));
        assert_eq!(constraint(&"(".repeat(100)), Err(ConstraintError::TooLarge));
        assert_eq!(constraint(&"a&b|".repeat(100)), Err(ConstraintError::TooLarge));
    }
}
