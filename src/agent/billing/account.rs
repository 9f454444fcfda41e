//! The account that is billed for an agent's model calls, and the settings copied from the user's
//! agent configuration.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::login::Login;
use super::price::PriceTiers;
use super::subscription::SubscriptionLogin;
use crate::secrets::Secrets;

pub(crate) const SUBSCRIPTION_NAME: &str = "your subscription";
pub(crate) const BEDROCK_HOSTS: &[&str] = &[
    "{bedrock,bedrock-runtime,sts,portal.sso,oidc}.[a-z][a-z]-*-[0-9].amazonaws.com",
    "bedrock-mantle.*.api.aws",
];

/// Does not implement `Debug`, so that its secrets cannot be logged.
pub(crate) struct Account {
    pub billing_source: BillingSource,
    /// `None` if the agent selects the model.
    pub model: Option<String>,
    /// The price of `model`, if the user or the agent configures one.
    pub rates: Option<PriceTiers>,
    /// Settings for the child, in the agent's own format. They contain no secret.
    pub settings: Map<String, Value>,
    /// Environment variables for the child.
    pub env: Vec<(String, String)>,
    /// The provider's hosts that the child calls without the model proxy. `*` matches any text.
    pub direct_hosts: &'static [&'static str],
}

pub(crate) enum BillingSource {
    /// An API key. Only the proxy holds it.
    ApiKey(Upstream),
    /// A subscription. Only the proxy holds its tokens.
    Subscription(Upstream),
    /// A subscription that cannot be proxied, with its `Login` if that is stored in a file.
    DirectSubscription(Option<Login>),
    /// A named account whose calls cannot be proxied, such as a cloud provider's.
    Direct(String),
}

/// A provider and its API key. Does not implement `Debug`, so that the key cannot be logged.
#[derive(Clone, Default)]
pub(crate) struct Upstream {
    /// The prefix of the path that the agent requests.
    pub base_url: String,
    /// `None` if `headers` contain the key or the server needs none.
    pub key: Option<String>,
    /// Replaces `key` for a subscription whose token expires.
    pub login: Option<Arc<SubscriptionLogin>>,
    /// Added to each request.
    pub headers: Vec<(String, String)>,
    /// Describes the origin of `key`, for messages.
    pub source: String,
    /// The variables from which Claude Code reads this kind of key. It sends each in a different
    /// header.
    pub key_variables: &'static [&'static str],
}

impl Account {
    /// Formats the model and the billing source for display.
    pub(crate) fn describe_billing(&self) -> String {
        let model = self.model.as_deref().unwrap_or("its default model");
        format!("{model}, billed to {}", self.billing_source.display_name())
    }
}

impl BillingSource {
    pub(crate) fn is_subscription(&self) -> bool {
        matches!(self, Self::Subscription(_) | Self::DirectSubscription(_))
    }

    /// Returns the provider to which the model proxy forwards, if calls are proxied.
    pub(crate) fn get_upstream(&self) -> Option<&Upstream> {
        match self {
            Self::ApiKey(upstream) | Self::Subscription(upstream) => Some(upstream),
            Self::DirectSubscription(_) | Self::Direct(_) => None,
        }
    }

    pub(crate) fn display_name(&self) -> String {
        match self {
            Self::ApiKey(upstream) => upstream.source.clone(),
            Self::Subscription(_) | Self::DirectSubscription(_) => SUBSCRIPTION_NAME.into(),
            Self::Direct(name) => name.clone(),
        }
    }
}

impl Upstream {
    /// Returns `key` and the credentials in `headers`.
    pub(crate) fn collect_secrets(&self) -> Secrets {
        let header_values = self.headers.iter().filter_map(|(_, value)| value.rsplit(' ').next());
        let mut secrets = Secrets::default();
        for secret in self.key.as_deref().into_iter().chain(header_values) {
            secrets.add_secret(secret);
        }
        secrets
    }
}
