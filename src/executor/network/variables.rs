//! The environment variables that make a child's programs use its proxy.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

/// Yarn 2 and later reads only its own variables.
const PROXY_VARIABLES: [&str; 6] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "http_proxy",
    "https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];
/// The user's values of these would conflict with `PROXY_VARIABLES`.
const OVERRIDING_VARIABLES: [&str; 9] = [
    "ALL_PROXY",
    "CARGO_HTTP_PROXY",
    "NO_PROXY",
    "NPM_CONFIG_HTTP_PROXY",
    "NPM_CONFIG_HTTPS_PROXY",
    "NPM_CONFIG_NOPROXY",
    "NPM_CONFIG_PROXY",
    "PIP_PROXY",
    "YARN_PROXY",
];
const LOOPBACK_HOSTS: &str = "localhost,127.0.0.1,::1,0.0.0.0,.localhost";
const JAVA_OPTIONS_VARIABLE: &str = "JAVA_TOOL_OPTIONS";

pub(super) fn is_proxy_variable(name: &OsStr) -> bool {
    let mut proxy_names = PROXY_VARIABLES.iter().chain(&OVERRIDING_VARIABLES);
    proxy_names.any(|proxy_name| name.eq_ignore_ascii_case(proxy_name))
}

/// Points `env` at the proxy on `port` of the child's loopback.
pub(super) fn set_proxy_variables(env: &mut BTreeMap<OsString, OsString>, port: u16) {
    env.retain(|name, _| !is_proxy_variable(name));
    let url = format!("http://127.0.0.1:{port}");
    env.extend(PROXY_VARIABLES.map(|name| (name.into(), url.as_str().into())));
    env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), LOOPBACK_HOSTS.into())));
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());

    // The JVM ignores the variables above, and bypasses the proxy for loopback by default. Maven
    // 3.9 and 4 use the JVM's properties only on request.
    let java_options = env.entry(JAVA_OPTIONS_VARIABLE.into()).or_default();
    if !java_options.is_empty() {
        java_options.push(" ");
    }
    java_options.push(format!(
        "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} \
         -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} \
         -Daether.connector.http.useSystemProperties=true \
         -Daether.transport.apache.useSystemProperties=true"
    ));
}
