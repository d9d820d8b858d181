//! What the HTTP server and its users ask about tokens and settings.

use drover_model::{ApiSettings, Bearer, Refusal, TokenOrder};
use drover_wire::Reply;

use super::Session;
use crate::hub::blocking;
use crate::tokens;

impl Session {
    pub(super) async fn tokens(&self, order: TokenOrder) -> Result<Reply, Refusal> {
        let (hub, user) = (self.hub.clone(), (self.caller.uid, self.gid));
        let config = hub.snapshot().config().clone();
        let most = config.settings.api.max_token_lifespan.filter(|_| !self.is_root());
        match order {
            TokenOrder::Issue { user: named, lifespan } => {
                let own = match &self.user_entry {
                    Some(entry) => entry.name.clone(),
                    None => hub.users.owner(user.0, user.1).await.user,
                };
                let declined = |reason: String| Err(Refusal::Declined(reason));
                if named.as_ref().is_some_and(|named| *named != own) && !self.is_root() {
                    return Err(Refusal::AccessDenied);
                } else if !config.settings.api.users_make_tokens && !self.is_root() {
                    return declined("this site lets only administrators make tokens".into());
                } else if let Some(most) = most.filter(|most| lifespan > *most) {
                    return declined(format!(
                        "this site lets a token last {} s at most; set lifespan=",
                        most.as_secs()
                    ));
                }
                let name = named.unwrap_or(own);
                tracing::info!(uid = user.0.0, user = name, seconds = lifespan.as_secs(), "token asked for");
                blocking(move || tokens::issue(&hub, &name, lifespan)).await.map(Reply::Secret)
            }
            TokenOrder::Invite(lifespan) => {
                Ok(Reply::Secret(hub.tokens.invite(user, most.map_or(lifespan, |most| most.min(lifespan)))))
            }
            TokenOrder::Redeem(code) => {
                blocking(move || tokens::redeem(&hub, &code)).await.map(Reply::Secret)
            }
            TokenOrder::Verify(token) => {
                let subject = blocking(move || tokens::verify(&hub, &token)).await?;
                Ok(Reply::Bearer(Bearer { subject, owner: self.hub.user, cluster: config.name.clone() }))
            }
        }
    }

    pub(super) async fn await_api(&self, known: Option<Box<ApiSettings>>) -> Result<Reply, Refusal> {
        let mut settings = self.hub.api.subscribe();
        let changed = settings.wait_for(|settings| known.as_deref() != Some(settings)).await;
        changed.map(|settings| Reply::Api(Box::new(settings.clone()))).map_err(|_| Refusal::Busy)
    }
}
