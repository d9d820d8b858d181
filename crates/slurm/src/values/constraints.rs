//! Conditions on node features, as `--constraint` and `--prefer` take them.

use drover_model::limits::{MAX_CONSTRAINT_DEPTH, MAX_TEXT_BYTES};
use drover_model::{Constraint, FeatureRule, NodeMix};

use super::split_digits;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConstraintError {
    #[error("write feature names joined by & or |, with parentheses to group them")]
    Syntax,
    #[error("write one pair of brackets, round alternatives as in [a|b] or counts as in [a*2&b*4]")]
    Brackets,
    #[error("a count is a number of nodes above 0, and several need brackets, as in [a*2&b*4]")]
    Count,
    #[error("a constraint may nest {MAX_CONSTRAINT_DEPTH} levels deep and be {MAX_TEXT_BYTES} bytes long")]
    TooLarge,
}

/// Features joined by `&` (or `,`) and `|`, which bind equally, from left to right. One term may
/// speak of the nodes as a set: `a*2`, `[a|b]` or `[a*2&b*4]`.
pub fn constraint(text: &str) -> Result<Constraint, ConstraintError> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(ConstraintError::TooLarge);
    }
    let text = text.replace(',', "&");
    let mut parser = Parser { rest: text.strip_suffix(['&', '|']).unwrap_or(&text), mix: None };
    let rule = parser.expression(0)?;
    let Parser { rest, mix } = parser;
    if !rest.is_empty() {
        return Err(ConstraintError::Syntax);
    }
    Ok(Constraint { text, rule, mix })
}

struct Parser<'a> {
    rest: &'a str,
    mix: Option<NodeMix>,
}

impl Parser<'_> {
    fn take(&mut self, mark: char) -> bool {
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expression(&mut self, parentheses: usize) -> Result<FeatureRule, ConstraintError> {
        let operand =
            |parser: &mut Self| if parentheses == 0 { parser.outer_term() } else { parser.term(parentheses) };
        let mut rule = operand(self)?;
        loop {
            let all = self.take('&');
            if !all && !self.take('|') {
                return Ok(rule);
            }
            let mut rules = match (rule, all) {
                (FeatureRule::All(rules), true) | (FeatureRule::Any(rules), false) => rules,
                (other, _) => vec![other],
            };
            rules.push(operand(self)?);
            // What the nodes must be as a set cannot be one alternative among others.
            if !all && parentheses == 0 && self.mix.is_some() {
                return Err(ConstraintError::Brackets);
            }
            rule = if all { FeatureRule::All(rules) } else { FeatureRule::Any(rules) };
            if depth(&rule) > MAX_CONSTRAINT_DEPTH {
                return Err(ConstraintError::TooLarge);
            }
        }
    }

    /// What the term asks of every node. What it asks of them as a set goes in `mix`.
    fn outer_term(&mut self) -> Result<FeatureRule, ConstraintError> {
        let (rule, mix, fault) = if self.take('[') {
            let (rule, mix) = self.brackets()?;
            (rule, mix, ConstraintError::Brackets)
        } else {
            match (self.term(0)?, self.count()?) {
                (rule, None) => return Ok(rule),
                (rule, Some(count)) => (
                    FeatureRule::All(Vec::new()),
                    NodeMix::Counts(vec![(rule, count)]),
                    ConstraintError::Count,
                ),
            }
        };
        self.mix.replace(mix).map_or(Ok(rule), |_| Err(fault))
    }

    fn brackets(&mut self) -> Result<(FeatureRule, NodeMix), ConstraintError> {
        let mut terms = vec![(self.term(0)?, self.count()?)];
        let is_counted = terms[0].1.is_some();
        while self.take(if is_counted { '&' } else { '|' }) {
            terms.push((self.term(0)?, self.count()?));
        }
        if !self.take(']') || terms.iter().any(|(_, count)| count.is_some() != is_counted) {
            return Err(ConstraintError::Brackets);
        }
        let rules: Vec<_> = terms.iter().map(|(rule, _)| rule.clone()).collect();
        let counts = terms.into_iter().map(|(rule, count)| Some((rule, count?))).collect::<Option<_>>();
        Ok((FeatureRule::Any(rules.clone()), counts.map_or(NodeMix::AllAlike(rules), NodeMix::Counts)))
    }

    fn count(&mut self) -> Result<Option<u32>, ConstraintError> {
        if !self.take('*') {
            return Ok(None);
        }
        let (digits, rest) = split_digits(self.rest);
        self.rest = rest;
        digits.parse().ok().filter(|count| *count > 0).map(Some).ok_or(ConstraintError::Count)
    }

    fn term(&mut self, parentheses: usize) -> Result<FeatureRule, ConstraintError> {
        if self.take('(') {
            if parentheses == MAX_CONSTRAINT_DEPTH {
                return Err(ConstraintError::TooLarge);
            }
            let rule = self.expression(parentheses + 1)?;
            return if self.take(')') { Ok(rule) } else { Err(ConstraintError::Syntax) };
        }
        let end = self.rest.find(['&', '|', '(', ')', '[', ']', '*']).unwrap_or(self.rest.len());
        let (name, rest) = self.rest.split_at(end);
        if name.is_empty() || name.contains(char::is_whitespace) {
            return Err(ConstraintError::Syntax);
        }
        self.rest = rest;
        Ok(FeatureRule::Has(name.into()))
    }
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
        for text in ["[a&b]", "[a*1|b*1]", "[a*1&b]", "[a|b]&[c|d]", "[a", "a|[b|c]"] {
            assert_eq!(constraint(text), Err(ConstraintError::Brackets), "{text}");
        }
        for text in ["a*0", "a*", "a*1&b*1"] {
            assert_eq!(constraint(text), Err(ConstraintError::Count), "{text}");
        }
        assert_eq!(constraint(&"(".repeat(100)), Err(ConstraintError::TooLarge));
        assert_eq!(constraint(&"a&b|".repeat(100)), Err(ConstraintError::TooLarge));
    }
}
