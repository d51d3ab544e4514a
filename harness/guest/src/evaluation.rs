//! From a request to its reply: plugins, then named expressions, then the rules or the expression.

use rquickjs::object::Property;
use rquickjs::{Context, Ctx, Object, Runtime, Value};
use serde_json::Value as Json;

use crate::error::{Caught, Error};
use crate::language::Evaluator;
use crate::reply;
use crate::request::{Kind, Request};

/// Runs `job` with a fresh engine.
pub fn with_evaluator<T>(
    job: impl for<'js> FnOnce(&Ctx<'js>, &Evaluator<'js>) -> Result<T, Error>,
) -> Result<T, Error> {
    let runtime = Runtime::new()?;
    Context::full(&runtime)?.with(|ctx| job(&ctx, &Evaluator::new(&ctx)?))
}

pub fn answer(evaluator: &Evaluator<'_>, request: &[u8]) -> String {
    try_answer(evaluator, request).unwrap_or_else(|error| reply::failure(&error))
}

fn try_answer(evaluator: &Evaluator<'_>, request: &[u8]) -> Result<String, Error> {
    let request: Request = serde_json::from_slice(request)?;
    let ctx = evaluator.ctx();
    let context =
        request.context.map(|raw| raw.get()).filter(|text| text.starts_with('{')).unwrap_or("{}");
    let context: Object =
        ctx.json_parse(context).caught(ctx, || "the context cannot be read".into())?.get()?;
    for plugin in request.plugin_sources.iter().flatten() {
        // The protocol skips a file that fails to load.
        let _ = evaluator.load_plugin(&plugin.source);
    }
    match request.kind {
        Kind::Playground => {
            let expression = request.expression.ok_or(Error::NoExpression)?;
            join_named(evaluator, &context, &request.expressions)?;
            reply::playground(&evaluator.explain(&expression, &context)?)
        }
        Kind::CustomRules => {
            let config = request.config.unwrap_or_default();
            join_named(evaluator, &context, &config.expressions)?;
            let matches = |rule: &Json| {
                rule["if"]
                    .as_str()
                    .is_some_and(|condition| evaluator.holds(condition, &context).unwrap_or(false))
            };
            let rules = config.custom_rules.as_object().into_iter().flatten();
            let names: Vec<_> =
                rules.filter(|(_, rule)| matches(rule)).map(|(name, _)| name.as_str()).collect();
            Ok(reply::matched(&names))
        }
    }
}

/// Evaluates every named expression against the plain context, and only then adds them to it.
fn join_named<'js>(
    evaluator: &Evaluator<'js>,
    context: &Object<'js>,
    named: &Json,
) -> Result<(), Error> {
    let ctx = evaluator.ctx();
    let value_of = |expression: &Json| {
        let value = expression.as_str().and_then(|source| evaluator.value(source, context).ok());
        value.unwrap_or_else(|| Value::new_undefined(ctx.clone()))
    };
    let mut values = Vec::new();
    for (name, entry) in named.as_object().into_iter().flatten() {
        let value = match entry.as_object() {
            Some(members) => {
                let group = Object::new(ctx.clone())?;
                for (member, expression) in members {
                    define(&group, member, value_of(expression))?;
                }
                group.into_value()
            }
            None => value_of(entry),
        };
        values.push((name, value));
    }
    values.into_iter().try_for_each(|(name, value)| define(context, name, value))
}

/// Unlike an assignment, this treats `__proto__` as any other name.
fn define<'js>(object: &Object<'js>, name: &str, value: Value<'js>) -> Result<(), Error> {
    Ok(object.prop(name, Property::from(value).writable().enumerable().configurable())?)
}
