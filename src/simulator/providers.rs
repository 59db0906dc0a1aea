//! What stands in for the Providers.

use futures::{FutureExt, future::BoxFuture};

use crate::{
    controller::providers::Providers,
    plan::providers::{Call, Outcome},
};

/// A host that has none.
pub struct ModelProviders;

impl Providers for ModelProviders {
    fn call(&self, call: Call) -> BoxFuture<'_, Outcome> {
        let cause = format!("Provider {:?}: there is none", call.provider);
        std::future::ready(Outcome::NoAnswer(cause)).boxed()
    }
}
