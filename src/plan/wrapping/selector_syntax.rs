//! Label selectors as kubectl's `-l` takes them.

use crate::api::selector::{LabelSelector, Requirement};

/// Reads terms such as `a=b`, `a!=b`, `a in (b,c)`, `a notin (b)`, `a` and `!a`, joined by commas.
pub fn parse_selector(text: &str) -> Result<LabelSelector, String> {
    let mut selector = LabelSelector::default();
    let mut in_set = false;
    let ends_term = |letter: char| {
        in_set = (in_set || letter == '(') && letter != ')';
        letter == ',' && !in_set
    };
    for term in text.split(ends_term).map(str::trim) {
        let (key, operator, values) = if let Some((key, value)) = term.split_once("!=") {
            (key, "NotIn", vec![value])
        } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
            if !selector.match_labels.contains_key(key.trim()) {
                selector
                    .match_labels
                    .insert(key.trim().into(), value.trim().into());
                continue;
            }
            (key, "In", vec![value])
        } else if let Some((head, set)) =
            term.strip_suffix(')').and_then(|term| term.split_once('('))
        {
            match head.trim().rsplit_once(' ') {
                Some((key, "in")) => (key, "In", set.split(',').collect()),
                Some((key, "notin")) => (key, "NotIn", set.split(',').collect()),
                _ => {
                    return Err(format!(
                        "expected `KEY in (…)` or `KEY notin (…)`, found {term:?}"
                    ));
                }
            }
        } else {
            term.strip_prefix('!')
                .map_or((term, "Exists", vec![]), |key| {
                    (key, "DoesNotExist", vec![])
                })
        };
        let values = values
            .into_iter()
            .map(|value| value.trim().to_owned())
            .collect();
        selector.match_expressions.push(Requirement {
            key: key.trim().into(),
            operator: operator.into(),
            values,
        });
    }
    selector.validate().map(|()| selector)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_term_is_read() {
        let selector = parse_selector("a=1, b == 2,a=3,c!=4,d in (5, 6),e notin(7),f,!g").unwrap();
        assert_eq!(
            selector.to_string(),
            "a=1,b=2,a in (3),c notin (4),d in (5,6),e notin (7),f,!g"
        );
        for bad in ["", "a,", "a b", "a in (1", "a on (1)", "a=b c"] {
            assert!(parse_selector(bad).is_err(), "{bad}");
        }
    }
}
