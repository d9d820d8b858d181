//! The settings of the REST API and its tokens.

use drover_model::ApiSettings;

use super::{Values, duration, optional};

pub fn values(api: &ApiSettings) -> Values {
    let ApiSettings {
        listen,
        certificate,
        private_key,
        token_key,
        jwks,
        user_claim,
        users_make_tokens,
        max_token_lifespan,
        requests_per_second,
    } = api;
    let text = |value: &Option<String>| optional(value, |text| text);
    vec![
        ("api_listen", optional(listen, |address| address.to_string())),
        ("api_certificate", text(certificate)),
        ("api_private_key", text(private_key)),
        ("api_requests_per_second", requests_per_second.to_string()),
        ("token_key", text(token_key)),
        ("token_jwks", text(jwks)),
        ("token_user_claim", text(user_claim)),
        ("user_tokens", users_make_tokens.to_string()),
        ("max_token_lifespan", optional(max_token_lifespan, duration)),
    ]
}
