//! The `settings` of the REST API and its tokens.

use drover_model::ApiSettings;
use drover_slurm::conf::api::{address, file, listen_problem, rate};
use drover_slurm::conf::hooks::text;

use super::scalar::{boolean, duration};
use super::tree::Record;

const LISTENER: [&str; 3] = ["api_listen", "api_certificate", "api_private_key"];

pub fn read(record: &mut Record, api: &mut ApiSettings) {
    record.set("api_listen", &mut api.listen, address);
    record.set("api_certificate", &mut api.certificate, file);
    record.set("api_private_key", &mut api.private_key, file);
    record.set("api_requests_per_second", &mut api.requests_per_second, rate);
    record.set("token_key", &mut api.token_key, file);
    record.set("token_jwks", &mut api.jwks, file);
    record.set("token_user_claim", &mut api.user_claim, text);
    record.set("user_tokens", &mut api.users_make_tokens, boolean);
    record.set("max_token_lifespan", &mut api.max_token_lifespan, |text| match duration(text)? {
        span if span.as_secs() == 0 => Err("a token must last a second at least".into()),
        span => Ok(Some(span)),
    });
    if let Some(problem) =
        listen_problem(api, "api_").filter(|_| !LISTENER.iter().any(|key| record.has_blank(key)))
        && let Some(key) = LISTENER.into_iter().find(|key| record.field(key).is_some())
    {
        record.problem(key, problem);
    }
}
