//! Who may call: the tokens, and the checks that keep other sites' pages out.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use jiff::Timestamp;

use super::named::{Claim, credential};
use super::{ApiError, Token};
use crate::console::{Invitation, pass};
use crate::{Client, Hub, HubError};

pub struct Access {
    pub token: Token,
    /// The address that the server listens on.
    pub bound: IpAddr,
    /// Further names that callers know it by, without ports.
    pub hosts: Vec<String>,
    pub invitation: Invitation,
}

impl Access {
    /// A pass for a browser that sent a token itself, or the invitation's code.
    pub(crate) async fn issue_pass(
        &self,
        hub: &Hub,
        headers: &HeaderMap,
    ) -> Result<Option<String>, HubError> {
        let (secret, now) = (offered(headers).unwrap_or_default(), Timestamp::now());
        if self.token.matches(secret) || self.invitation.redeem(secret, std::time::Instant::now()) {
            return Ok(Some(pass::issue(&self.token, now)));
        }
        let claim = Claim::of(hub, secret).await?.filter(Claim::has_secret);
        Ok(claim.map(|claim| credential(&claim.token.name, &pass::issue(&claim.hash, now))))
    }

    /// Who sent a token, or a pass that the console got for one.
    async fn identify(&self, hub: &Hub, headers: &HeaderMap) -> Result<Option<Client>, HubError> {
        let (offered, now) = (offered(headers).unwrap_or_default(), Timestamp::now());
        if self.token.matches(offered) || pass::admits(&self.token, offered, now) {
            return Ok(Some(hub.operator()));
        }
        let claim = Claim::of(hub, offered).await?;
        let proved = claim.filter(|claim| claim.has_secret() || pass::admits(&claim.hash, claim.proof, now));
        proved.map(|claim| hub.tenant(claim.token)).transpose()
    }

    fn is_named(&self, authority: &Authority) -> bool {
        self.hosts.iter().any(|host| host.eq_ignore_ascii_case(authority.host()))
    }

    /// A foreign name may resolve to this machine (DNS rebinding); an address cannot be made to.
    fn is_own(&self, authority: &Authority) -> bool {
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| {
            address.is_loopback() || address == self.bound || self.bound.is_unspecified()
        }) || authority.host().eq_ignore_ascii_case("localhost")
            || self.is_named(authority)
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn authority(text: &str) -> Option<Authority> {
    text.parse().ok().filter(|_| !text.contains('@'))
}

pub async fn same_site(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let host = text(request.headers(), header::HOST).and_then(authority).filter(|host| access.is_own(host));
    let host = host.ok_or_else(|| {
        ApiError::forbidden("Host", "the Host header does not name this server; --allow-host adds a name")
    })?;
    if let Some(origin) = text(request.headers(), header::ORIGIN) {
        let origin =
            ["http://", "https://"].iter().find_map(|scheme| authority(origin.strip_prefix(scheme)?));
        if !origin.is_some_and(|origin| origin == host || access.is_named(&origin)) {
            return Err(ApiError::forbidden("Origin", "pages from another origin may not call this server"));
        }
    }
    Ok(next.run(request).await)
}

fn offered(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

pub async fn bearer(
    State((access, hub)): State<(Arc<Access>, Hub)>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if let Some(client) = access.identify(&hub, request.headers()).await? {
        request.extensions_mut().insert(client);
        return Ok(next.run(request).await);
    }
    let message = "send a token of this server as `Authorization: Bearer TOKEN`";
    Err(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message).at("Authorization"))
}
