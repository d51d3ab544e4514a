//! How arguments, results and errors cross between Rust and JavaScript.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;
use rquickjs::{Ctx, Exception, FromJs, IntoJs, Value};
use sandproof_protocol::paths;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A result whose error is thrown as Node would throw it, with the errno's name as `code`.
pub struct Fallible<T>(pub io::Result<T>);

impl<'js, T: IntoJs<'js>> IntoJs<'js> for Fallible<T> {
    fn into_js(self, ctx: &Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        let error = match self.0 {
            Ok(value) => return value.into_js(ctx),
            Err(error) => error,
        };
        let code = errno_name(&error);
        let exception = Exception::from_message(ctx.clone(), &format!("{code}: {error}"))?;
        exception.set("code", code)?;
        Err(exception.throw())
    }
}

/// A path, which JavaScript has as it is [spelled](paths).
pub struct Named(pub PathBuf);

impl<'js> FromJs<'js> for Named {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> rquickjs::Result<Self> {
        String::from_js(ctx, value).map(|spelled| Self(paths::real(spelled)))
    }
}

/// A record that crosses as JSON.
pub struct Json<T>(pub T);

impl<'js, T: Serialize> IntoJs<'js> for Json<T> {
    fn into_js(self, ctx: &Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        ctx.json_parse(
            serde_json::to_vec(&self.0)
                .map_err(|error| Exception::throw_type(ctx, &error.to_string()))?,
        )
    }
}

impl<'js, T: DeserializeOwned> FromJs<'js> for Json<T> {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> rquickjs::Result<Self> {
        let text = ctx
            .json_stringify(value)?
            .map(|text| text.to_string())
            .transpose()?
            .unwrap_or_default();
        serde_json::from_str(&text)
            .map(Self)
            .map_err(|error| Exception::throw_type(ctx, &error.to_string()))
    }
}

/// A JavaScript number as a duration. What is negative or not a number is none.
pub fn milliseconds(ms: f64) -> Duration {
    Duration::from_micros((ms * 1000.0) as u64)
}

pub fn errno_name(error: &io::Error) -> String {
    let errno = match (error.raw_os_error(), error.kind()) {
        (Some(raw), _) => Errno::from_raw(raw),
        (None, io::ErrorKind::TimedOut) => Errno::ETIMEDOUT,
        (None, _) => Errno::EINVAL,
    };
    format!("{errno:?}")
}
