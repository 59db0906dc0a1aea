//! A type's own health rules: two expressions in CEL, from `spec.health` of its FederatedTypeConfig.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{
    Context, Env, ExecutionError,
    parser::{Expression, Parser},
};
use serde_json::{Value, json};

use super::{
    live_copy::{LiveCopy, Status, quote, read},
    state::State,
};
use crate::api::type_config::{HealthRules, LONGEST_HEALTH_RULE};

/// The parser's own limit would overflow a thread's stack.
const DEEPEST_RULE: u16 = 16;

/// The rules of one type, parsed.
pub struct Rules {
    ready: Option<Rule>,
    failed: Option<Rule>,
}

/// One of them.
struct Rule {
    /// Such as `spec.health.ready`.
    field: String,
    /// One that cannot be read keeps every copy from being ready, with the cause.
    expression: Result<Expression, String>,
}

impl Rules {
    pub fn compile(rules: &HealthRules) -> Self {
        let compile = |name, text: &str| {
            (!text.is_empty()).then(|| Rule {
                field: format!("spec.health.{name}"),
                expression: parse(text),
            })
        };
        Self {
            ready: compile("ready", &rules.ready),
            failed: compile("failed", &rules.failed),
        }
    }

    /// `None` where the rules leave the verdict to the kind's conventions.
    pub fn judge(&self, copy: &LiveCopy) -> Option<State> {
        if self.ready.is_none() && self.failed.is_none() {
            return None;
        }
        let context = context_of(json!({
            "metadata": copy.metadata,
            "spec": read::<Option<Value>>(copy.spec.as_deref()).unwrap_or_else(|| json!({})),
            "status": read::<Option<Value>>(copy.status.as_deref()).unwrap_or_else(|| json!({})),
        }));
        let words = || read::<Status>(copy.status.as_deref()).words();
        if let Some(rule) = &self.failed {
            match rule.holds(&context) {
                Ok(true) => {
                    return Some(State::Failed(format!("{} holds: {}", rule.field, words())));
                }
                Ok(false) | Err(Obstacle::MissingField(_)) => {}
                Err(obstacle) => return Some(rule.stopped_by(obstacle)),
            }
        }
        let rule = self.ready.as_ref()?;
        Some(match rule.holds(&context) {
            Ok(true) => State::Ready,
            Ok(false) => State::Progressing(format!("{} does not hold: {}", rule.field, words())),
            Err(obstacle) => rule.stopped_by(obstacle),
        })
    }
}

/// Why a rule gives no answer.
enum Obstacle {
    /// As before the copy's controller has written a status.
    MissingField(String),
    BadRule(String),
}

impl Rule {
    fn holds(&self, context: &Context) -> Result<bool, Obstacle> {
        let expression = self.expression.as_ref();
        let expression = expression.map_err(|cause| Obstacle::BadRule(cause.clone()))?;
        match context.resolve(expression) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(other) => Err(Obstacle::BadRule(not_a_condition(&other))),
            Err(ExecutionError::NoSuchKey(name)) => Err(Obstacle::MissingField(name.to_string())),
            Err(error) => Err(Obstacle::BadRule(quote(&[&error.to_string()]))),
        }
    }

    fn stopped_by(&self, obstacle: Obstacle) -> State {
        let field = &self.field;
        State::Progressing(match obstacle {
            Obstacle::MissingField(name) => {
                format!("{field} needs the field {name:?}, which the copy lacks")
            }
            Obstacle::BadRule(cause) => {
                format!("{field} of its FederatedTypeConfig is wrong: {cause}")
            }
        })
    }
}

/// Finds the mistakes that show without a copy.
pub fn check_rule(text: &str) -> Result<(), String> {
    let blank = context_of(json!({"metadata": {}, "spec": {}, "status": {}}));
    match blank.resolve(&parse(text)?) {
        Err(ExecutionError::UndeclaredReference(name)) => Err(format!(
            "{name:?} is unknown; a rule sees metadata, spec and status"
        )),
        Ok(cel::Value::Bool(_)) | Err(_) => Ok(()),
        Ok(other) => Err(not_a_condition(&other)),
    }
}

fn not_a_condition(value: &cel::Value) -> String {
    format!(
        "it gives a value of type {}, not true or false",
        value.type_of()
    )
}

fn parse(text: &str) -> Result<Expression, String> {
    if text.chars().count() > LONGEST_HEALTH_RULE {
        return Err(format!(
            "it is longer than {LONGEST_HEALTH_RULE} characters"
        ));
    }
    let parsed = Parser::default()
        .max_recursion_depth(DEEPEST_RULE)
        .parse(text);
    parsed.map_err(|errors| {
        let first = errors.errors.first();
        let place = first.map_or(String::new(), |error| {
            format!(" at column {}: {}", error.pos.1, error.msg)
        });
        format!("it is not CEL{place}")
    })
}

/// Each field of the copy is a variable, and so is the whole as `self`, as in a CRD's own rules.
fn context_of(copy: Value) -> Context<'static, 'static> {
    static FUNCTIONS: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));
    let mut context = Context::with_env(FUNCTIONS.clone());
    for (name, value) in copy.as_object().into_iter().flatten() {
        context.add_variable_from_value(name, to_cel(value));
    }
    context.add_variable_from_value("self", to_cel(&copy));
    context
}

/// The library's own conversion makes a count unsigned, and CEL cannot add 1 to that.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => cel::Value::Bool(*value),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => cel::Value::Int(whole),
            None => cel::Value::Float(number.as_f64().unwrap_or_default()),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(name, field)| (name.clone(), to_cel(field)));
            fields.collect::<HashMap<_, _>>().into()
        }
    }
}
