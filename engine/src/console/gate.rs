//! Who is let in: the host name, the site that a request comes from, and the caller's rights.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{NestedPath, Request, State},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts};

use super::{
    Caller, Console, Problem, confinement,
    fields::UrlFields,
    pages,
    problem::Handled,
    sign_ins::SignedIn,
    visit::{Visit, read_form},
};
use crate::{api::Ledger, tokens::bearer_token};

const SIGN_IN_LIMIT: usize = 8 << 10;

/// Stands before every route that shows or changes anything.
pub(super) async fn admit(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let response = match console.visit(&mut head).await {
        Ok(visit) => {
            let mut request = Request::from_parts(head.clone(), body);
            request.extensions_mut().insert(visit);
            next.run(request).await
        }
        Err(problem) => problem.into_response(),
    };
    console.finish(&head, response)
}

/// The form, also for someone who is signed in and has another token.
pub(super) async fn sign_in_page(State(console): State<Arc<Console>>, head: Parts) -> Response {
    let query = UrlFields::parse(head.uri.query().unwrap_or_default().as_bytes());
    let page = console.check_site(&head).map(|()| {
        if console.tokens.is_empty() {
            return Redirect::to(&pages::href(base(&head), next_page(&query))).into_response();
        }
        let failure = query.text("refused").map(|_| unknown_token());
        let status = if failure.is_some() { StatusCode::UNAUTHORIZED } else { StatusCode::OK };
        (status, pages::sign_in(base(&head), next_page(&query), failure.as_ref())).into_response()
    });
    console.finish(&head, page.into_response())
}

fn unknown_token() -> Problem {
    Problem::new(401, "unauthenticated", "that token is not known here").hint("A restart may have changed it.")
}

/// Where to go once signed in. It must not be another site.
fn next_page(fields: &UrlFields) -> &str {
    fields.text("next").filter(|next| is_local_path(next)).unwrap_or("/")
}

pub(super) async fn sign_in(State(console): State<Arc<Console>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let signed_in = async {
        console.check_site(&head)?;
        let form = read_form(body, SIGN_IN_LIMIT).await?;
        let next = next_page(&form);
        let Some((digest, _)) = console.tokens.holder(form.text("token").unwrap_or_default()) else {
            // The form is answered with a redirect, so that the page which says so can be reloaded.
            form.text("next").ok_or_else(unknown_token)?;
            let next = String::from_iter(url::form_urlencoded::byte_serialize(next.as_bytes()));
            let again = pages::href(base(&head), &format!("/sign-in?refused=true&next={next}"));
            return Ok(Redirect::to(&again).into_response());
        };
        // The browser is about to forget the cookie that it had, and could then never sign that one out.
        cookies(&head).for_each(|cookie| console.sign_ins.end(cookie));
        Handled::Ok(set_cookie(&head, Some(console.sign_ins.begin(*digest)), next))
    };
    let response = signed_in.await.into_response();
    console.finish(&head, response)
}

pub(super) async fn sign_out(State(console): State<Arc<Console>>, head: Parts) -> Response {
    let signed_out = console.check_site(&head).and_then(|()| console.caller(&head));
    let signed_out = signed_out.map(|_| {
        cookies(&head).for_each(|cookie| console.sign_ins.end(cookie));
        set_cookie(&head, None, "/")
    });
    console.finish(&head, signed_out.into_response())
}

impl Console {
    async fn visit(&self, head: &mut Parts) -> Handled<Visit> {
        self.check_site(head)?;
        let (mut caller, signed_in) = self.caller(head)?;
        // A console on a confined ledger confines all who use it.
        caller.labels.extend(self.ledger.1.iter().cloned());
        if caller.is_confined() {
            confinement::require_open_route(head).await?;
        }
        let query = UrlFields::parse(head.uri.query().unwrap_or_default().as_bytes());
        let ledger = Ledger(self.ledger.0.clone(), caller.labels.as_slice().into());
        let base = base(head).to_owned();
        let visit = Visit { ledger, caller, base, signed_in, query, body_limit: self.body_limit };
        if !only_reads(head) {
            visit.require_operator()?;
        }
        Ok(visit)
    }

    fn check_site(&self, head: &Parts) -> Handled<()> {
        let authority = authority(head);
        let name = host_name(authority);
        if name != "localhost" && name.parse::<IpAddr>().is_err() && !self.hosts.contains(&name) {
            return Err(Problem::new(403, "unknown_host", "the console does not answer to this host name")
                .hint("Name it with `serve --host`, or with `Console::host`."));
        }
        let is_ours = |origin: &str| origin.split_once("://").is_some_and(|(_, it)| it.eq_ignore_ascii_case(authority));
        let allowed = match (text(&head.headers, "sec-fetch-site"), head.headers.get(header::ORIGIN)) {
            // The browser sets this header, so it can be trusted even behind a proxy that rewrites the host.
            (Some("same-origin"), _) => true,
            (_, Some(origin)) if !origin.to_str().is_ok_and(is_ours) => false,
            (None | Some("none"), _) => true,
            // A link in an alert may open a page, which changes nothing and which the other site cannot read.
            _ => only_reads(head) && is_page(head) && text(&head.headers, "sec-fetch-dest") == Some("document"),
        };
        allowed.then_some(()).ok_or_else(|| Problem::new(403, "cross_site", "the request comes from another site"))
    }

    /// Also gives their sign-in, if it was our cookie that named them.
    fn caller(&self, head: &Parts) -> Handled<(Caller, Option<SignedIn>)> {
        let vouched = head.extensions.get::<Caller>();
        let by_token = || Some(&self.tokens.holder(bearer_token(&head.headers)?)?.1);
        let by_cookie = || {
            let (token, signed_in) = cookies(head).find_map(|cookie| self.sign_ins.find(cookie))?;
            let (_, caller) = self.tokens.with_digest(token)?;
            Some((caller.clone(), Some(signed_in)))
        };
        let found = vouched.or_else(by_token).map(|caller| (caller.clone(), None));
        found.or_else(by_cookie).ok_or_else(|| {
            Problem::new(401, "unauthenticated", "a valid token is needed").hint("Send it as `Authorization: Bearer`.")
        })
    }

    /// Draws a problem as a page where one was asked for, and keeps every response out of caches.
    fn finish(&self, head: &Parts, mut response: Response) -> Response {
        if response.status() == StatusCode::METHOD_NOT_ALLOWED && is_page(head) && only_reads(head) {
            // The address of a form, which a browser opens when it restores a tab.
            response = Redirect::to(&pages::href(base(head), "/")).into_response();
        }
        if let Some(problem) = response.extensions_mut().remove::<Problem>().filter(|_| is_page(head)) {
            response = match problem.status {
                401 if !self.tokens.is_empty() => {
                    let here = head.uri.path_and_query().filter(|_| only_reads(head)).map_or("/", |it| it.as_str());
                    pages::sign_in(base(head), here, Some(&problem).filter(|_| head.uri.path() == "/sign-in"))
                }
                _ => pages::problem(base(head), &problem),
            };
        }
        if response.status() == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        for (name, value) in [
            (header::CACHE_CONTROL, "no-store"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "same-origin"),
        ] {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }
}

/// Sets the cookie, or with no value removes it, and redirects to `next`.
fn set_cookie(head: &Parts, value: Option<String>, next: &str) -> Response {
    let value = value.unwrap_or_else(|| "; Max-Age=0".to_owned());
    let secure = text(&head.headers, "origin").is_some_and(|origin| origin.starts_with("https:"));
    let name = cookie_name(head);
    let home = pages::href(base(head), "/");
    let cookie = format!("{name}={value}; Path={home}; HttpOnly; SameSite=Lax{}", if secure { "; Secure" } else { "" });
    ([(header::SET_COOKIE, cookie)], Redirect::to(&pages::href(base(head), next))).into_response()
}

/// The values of our cookie. A browser sends several if consoles are mounted one under another.
fn cookies(head: &Parts) -> impl Iterator<Item = &str> {
    let name = cookie_name(head);
    let lines = head.headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let pairs = lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
    pairs.filter_map(move |(known, value)| (known == name).then_some(value))
}

/// A browser sends a cookie to every port of its host, so two consoles on one host need a name each.
fn cookie_name(head: &Parts) -> String {
    let port = authority(head).rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
    format!("a2a-ledger-{}", port.unwrap_or_default())
}

fn is_local_path(path: &str) -> bool {
    path.starts_with('/') && !path.starts_with("//") && path.bytes().all(|it| it.is_ascii_graphic() && it != b'\\')
}

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn authority(head: &Parts) -> &str {
    text(&head.headers, "host").or_else(|| Some(head.uri.authority()?.as_str())).unwrap_or_default()
}

/// A host with no port, brackets or capitals.
pub(super) fn host_name(authority: &str) -> String {
    let name = match authority.trim().strip_prefix('[') {
        Some(rest) => rest.split(']').next(),
        None => authority.trim().split(':').next(),
    };
    name.unwrap_or_default().trim_end_matches('.').to_ascii_lowercase()
}

fn base(head: &Parts) -> &str {
    head.extensions.get::<NestedPath>().map_or("", |path| path.as_str().trim_end_matches('/'))
}

fn only_reads(head: &Parts) -> bool {
    matches!(head.method, Method::GET | Method::HEAD)
}

fn is_page(head: &Parts) -> bool {
    !head.uri.path().starts_with("/api/") && head.uri.path() != "/metrics"
}
