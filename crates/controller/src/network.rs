//! The listener for other hosts, and what administrators do to them.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use drover_engine::Caller;
use drover_model::{NodeName, Refusal};
use drover_wire::frame::{self, Receiver};
use drover_wire::gateway::Gateway;
use drover_wire::remote::{Greeting, Response, Role};
use drover_wire::{HostOrder, Reply, now, tls};
use futures_util::future::BoxFuture;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::authority::Authority;
use crate::boot::{self, download};
use crate::herald::Herald;
use crate::hosts::{Hosts, Member};
use crate::hub::{Hub, blocking};
use crate::origin::Origin;
use crate::serve::{Channel, Session};
use crate::{daemon, setup};

/// Connections that have yet to show who they are. More wait in the kernel's queue.
const MAX_STRANGERS: usize = 4096;
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_GREETING_BYTES: usize = 4096;
/// A host that has a certificate also lists its user's groups.
const MAX_MEMBER_GREETING_BYTES: usize = 1 << 20;
/// Larger reads pass the buffer by.
const PEEK_BYTES: usize = 256;
const CONTROLLER_LIST_INTERVAL: Duration = Duration::from_secs(1);

/// Hosts have a thread of their own and handshakes another. So when they all dial at once, they stand
/// before neither this host's commands nor the hosts that are connected.
pub fn start(hub: Arc<Hub>, hosts: Arc<Hosts>, listener: TcpListener) -> Result<()> {
    let (runtime, greeter) = (daemon::side_runtime("hosts")?, daemon::side_runtime("handshakes")?);
    let listener = listener.into_std()?;
    let _within = runtime.enter();
    let listener = TcpListener::from_std(listener)?;
    if hub.database.is_shared() {
        tokio::spawn(keep_listing_controllers(hosts.clone()));
    }
    tokio::spawn(boot::keep_tidy(hub.clone(), hosts.clone()));
    let (herald, authority) = (Herald::start(hub.clone(), hosts.clone()), hosts.authority.clone());
    let serve = move |visit: Box<Visit>| visit.serve(hub.clone(), hosts.clone(), herald.clone());
    tokio::spawn(receive(authority, listener, greeter, serve));
    Ok(())
}

/// A standby's listener. A host may know no other controller, if it was away when the leader was added.
pub async fn refer(authority: Authority, gateway: Arc<Gateway>, listener: TcpListener) -> Result<()> {
    receive(authority, listener, Handle::current(), move |mut visit: Box<Visit>| {
        let response = match (&visit.greeting, &visit.certificate) {
            (Ok(Greeting::Watch), Some(_)) => {
                Response::Elsewhere(gateway.standing.borrow().controllers.clone())
            }
            _ => Response::Refused("it stands by".into()),
        };
        async move {
            match visit.download {
                Some(_) => Ok(download::put_off(&mut visit.channel.writer, "it stands by").await?),
                None => Ok(frame::send(&mut visit.channel.writer, &response).await?),
            }
        }
    })
    .await
}

async fn receive<Serving: Future<Output = Result<()>> + Send>(
    authority: Authority,
    listener: TcpListener,
    greeter: Handle,
    serve: impl Fn(Box<Visit>) -> Serving + Clone + Send + 'static,
) -> Result<()> {
    let acceptor = tls::acceptor(&authority.root.certificate, &authority.controller)?;
    let strangers = Arc::new(Semaphore::new(MAX_STRANGERS));
    loop {
        let place = strangers.clone().acquire_owned().await?;
        let Ok((stream, address)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (serve, acceptor) = (serve.clone(), acceptor.clone());
        let greeted =
            greeter.spawn(async move { timeout(GREETING_TIMEOUT, Visit::begin(&acceptor, stream)).await });
        tokio::spawn(async move {
            let Ok(Ok(Ok(visit))) = greeted.await else { return };
            // One with no certificate stays a stranger while its token is looked up.
            let _place = visit.certificate.is_none().then_some(place);
            if let Err(reason) = serve(visit).await {
                tracing::debug!(%address, error = reason.to_string(), "a host's connection failed");
            }
        });
    }
}

async fn keep_listing_controllers(hosts: Arc<Hosts>) {
    loop {
        sleep(CONTROLLER_LIST_INTERVAL).await;
        let hosts = hosts.clone();
        // While the database is down, the last list stands.
        let _ = blocking(move || hosts.list_controllers()).await;
    }
}

struct Visit {
    channel: Channel,
    certificate: Option<Vec<u8>>,
    greeting: Result<Greeting, String>,
    /// In place of a greeting.
    download: Option<download::Request>,
    from: IpAddr,
}

impl Visit {
    async fn begin(acceptor: &TlsAcceptor, stream: TcpStream) -> Result<Box<Self>> {
        stream.set_nodelay(true)?;
        let from = stream.peer_addr()?.ip();
        let stream = acceptor.accept(stream).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(|it| it.to_vec());
        let (reader, writer) = tokio::io::split(stream);
        let mut reader = BufReader::with_capacity(PEEK_BYTES, reader);
        let download = match reader.fill_buf().await?.starts_with(download::OPENING) {
            true => Some(download::Request::read(&mut reader).await?),
            false => None,
        };
        let mut channel = Channel { reader: Receiver::lean(Box::new(reader)), writer: Box::new(writer) };
        if download.is_some() {
            let greeting = Err("it speaks HTTP".into());
            return Ok(Box::new(Self { channel, certificate, greeting, download, from }));
        }
        let longest = if certificate.is_some() { MAX_MEMBER_GREETING_BYTES } else { MAX_GREETING_BYTES };
        let greeting = match channel.reader.next_length().await {
            Ok(Some(length)) if length <= longest => channel.reader.next().await,
            other => other.map(|_| None),
        };
        let greeting = greeting.map_err(|error| error.to_string());
        let greeting =
            greeting.and_then(|greeting| greeting.ok_or_else(|| "the greeting is malformed".into()));
        Ok(Box::new(Self { channel, certificate, greeting, download, from }))
    }

    /// A connection may last for months, so it keeps only what its own kind needs.
    fn serve(self, hub: Arc<Hub>, hosts: Arc<Hosts>, herald: Arc<Herald>) -> BoxFuture<'static, Result<()>> {
        let Self { mut channel, certificate, greeting, download, from } = self;
        if let Some(request) = download {
            return Box::pin(async move { Ok(download::serve(hub, &hosts, request, channel.writer).await?) });
        }
        let is_controller = certificate.as_deref() == Some(&hosts.authority.controller.certificate[..]);
        let member = certificate.as_ref().and_then(|shown| hosts.roll().member(shown));
        let member = member.filter(|member| boot::is_current(&member.host, &hub.snapshot()));
        let is_trusted = is_controller || member.is_some();
        match greeting {
            Ok(Greeting::Watch) if is_trusted => {
                while_trusted(&hosts, member.clone(), Box::pin(herald.tell(member, channel)))
            }
            Ok(Greeting::Relay { uid, gid, clock, user_entry }) if is_trusted => {
                let origin = match &member {
                    None => Origin::Standby,
                    Some(Member { host, .. }) if host.role == Role::Login => Origin::Login,
                    Some(Member { name, .. }) => Origin::Node(name.clone()),
                };
                let launch = member.as_ref().and_then(|member| member.host.launch().cloned());
                let lag = now().0.saturating_sub(clock.0);
                let session = async move {
                    frame::send(&mut channel.writer, &Response::Ready).await?;
                    Session::serve(hub, origin, launch, (uid, gid), user_entry, lag, channel).await;
                    Ok(())
                };
                while_trusted(&hosts, member, Box::pin(session))
            }
            greeting => Box::pin(async move {
                let response = match greeting {
                    Ok(Greeting::Machine(message)) => boot::answer(&hub, &hosts, member, from, message).await,
                    Ok(greeting) => certify(&hub, &hosts, greeting, certificate).await,
                    Err(reason) => Response::Refused(reason),
                };
                Ok(frame::send(&mut channel.writer, &response).await?)
            }),
        }
    }
}

async fn certify(hub: &Hub, hosts: &Arc<Hosts>, greeting: Greeting, shown: Option<Vec<u8>>) -> Response {
    let issuer = hosts.clone();
    let issued = match (greeting, shown) {
        (Greeting::Join { secret, name, public_key }, _) => {
            let cluster = hub.snapshot();
            let admitted = blocking(move || issuer.admit(&secret, name, &public_key, &cluster)).await;
            if let Ok((member, _)) = &admitted {
                tracing::info!(host = member.name.as_str(), "host joined");
                setup::refresh_joined(hub, hosts, &member.name).await;
            }
            admitted
        }
        (Greeting::Renew { public_key }, Some(shown)) => {
            blocking(move || issuer.renew(&shown, &public_key)).await
        }
        _ => Err(anyhow!("this host has not joined, or has been revoked; join with a new token")),
    };
    match issued {
        Ok((Member { name, host }, certificate)) => {
            Response::Certificate { certificate: certificate.into(), name, is_node: host.role != Role::Login }
        }
        Err(reason) => Response::Refused(format!("{reason:#}")),
    }
}

/// Revoking a host also ends the connections that it has.
fn while_trusted(
    hosts: &Hosts,
    member: Option<Member>,
    work: BoxFuture<'static, Result<()>>,
) -> BoxFuture<'static, Result<()>> {
    let Some(member) = member else { return work };
    let revocation = hosts.roll().revocation(&member);
    Box::pin(async move {
        tokio::select! {
            result = work => result,
            () = revocation => Ok(()),
        }
    })
}

pub async fn obey(hub: &Hub, caller: Caller, order: HostOrder) -> Result<Reply, Refusal> {
    caller.require_admin()?;
    let alone = || {
        Refusal::Declined(
            "the controller serves no other host; restart it with `drover up --listen ADDRESS:PORT`".into(),
        )
    };
    let (hosts, cluster) = (hub.hosts.clone().ok_or_else(alone)?, hub.snapshot());
    let refuse = |error: anyhow::Error| match error.is::<drover_store::StoreError>() {
        true => Refusal::StoreFailed(format!("cannot write {}: {error:#}", hub.database)),
        false => Refusal::Declined(format!("{error:#}")),
    };
    match order {
        HostOrder::List => Ok(Reply::Hosts(hosts.list())),
        HostOrder::Invite { invitation, valid_for } => {
            blocking(move || hosts.invite(invitation, valid_for, &cluster))
                .await
                .map(Reply::Token)
                .map_err(refuse)
        }
        HostOrder::Revoke(name) => {
            let (revoker, revoked) = (hosts.clone(), NodeName::clone(&name));
            blocking(move || revoker.revoke(&revoked)).await.map_err(refuse)?;
            tracing::info!(host = name.as_str(), uid = caller.uid.0, "host revoked");
            setup::refresh_joined(hub, &hosts, &name).await;
            Ok(Reply::Done)
        }
    }
}
