//! Who may see and do what.

use reqwest::{RequestBuilder, Response, redirect};

use crate::api::caller::Caller;
use crate::support::*;

struct Session {
    http: reqwest::Client,
    url: String,
    cookie: String,
}

impl Session {
    fn anonymous(url: &str) -> Self {
        Self {
            http: reqwest::Client::builder().redirect(redirect::Policy::none()).build().unwrap(),
            url: url.into(),
            cookie: String::new(),
        }
    }

    async fn signed_in(url: &str, token: &str) -> Self {
        let session = Self::anonymous(url);
        let response = session.get(&format!("/sign-in?token={token}&next=//127.0.0.1:1")).await;
        assert!(!location(&response).starts_with("//"));
        let cookie = response.headers()["set-cookie"].to_str().unwrap();
        assert!(cookie.contains("; HttpOnly; SameSite=Lax") && !cookie.contains(token), "{cookie}");
        Self { cookie: cookie.split(';').next().unwrap().into(), ..session }
    }

    async fn get(&self, path: &str) -> Response {
        self.send(self.http.get(format!("{}{path}", self.url))).await
    }

    async fn post(&self, path: &str, form: &str, site: &str) -> u16 {
        let request =
            self.http.post(format!("{}{path}", self.url)).header("sec-fetch-site", site).body(form.to_owned());
        self.send(request).await.status().as_u16()
    }

    async fn send(&self, request: RequestBuilder) -> Response {
        request.header("cookie", &self.cookie).header("accept", "text/html").send().await.unwrap()
    }

    async fn form_secret(&self) -> String {
        let page = self.get("/").await.text().await.unwrap();
        page.split_once(r#"name="secret" value=""#).unwrap().1[..64].into()
    }
}

fn location(response: &Response) -> &str {
    response.headers()["location"].to_str().unwrap()
}

#[tokio::test]
async fn only_the_leaderboard_is_open_and_only_the_operators_own_forms_act() {
    let stack = TestStack::with(|options| options.no_roles().with(RoleKind::Api).with(RoleKind::Api)).await;
    stack.add_strategy("s", "def on_bar(ctx):\n    pass\n", "S", &[]).await;
    let token = Caller::operator(&stack).open("alice", 100).await.token.unwrap();
    let anyone = Session::anonymous(stack.url());
    let (operator, trader) =
        (Session::signed_in(stack.url(), stack.token()).await, Session::signed_in(stack.url(), &token).await);

    for (path, statuses) in [
        ("/", [200, 200, 200]),
        ("/?page=4294967295&board=none&search=%25", [200, 200, 200]),
        ("/fleet", [303, 403, 200]),
        ("/accounts/1", [303, 404, 200]),
        ("/accounts/2", [303, 200, 200]),
        ("/accounts/3", [303, 404, 404]),
        ("/nowhere", [404, 404, 404]),
        ("/api/v1/status", [401, 401, 401]),
    ] {
        for (session, status) in [&anyone, &trader, &operator].into_iter().zip(statuses) {
            let response = session.get(path).await;
            assert_eq!(response.status(), status, "{path} with {:?}", session.cookie);
            assert!(response.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
        }
    }
    let (name, value) = trader.cookie.split_once('=').unwrap();
    let (signed, rest) = value.split_once('.').unwrap();
    let signature = &signed[..signed.len() - 64];
    let promoted = Session { cookie: format!("{name}={signature}operator.{rest}"), ..Session::anonymous(stack.url()) };
    assert_eq!(location(&promoted.get("/fleet").await), "/sign-in?next=/fleet");
    let beside = Session::signed_in(&stack.url_of("api-2"), stack.token()).await;
    assert_ne!(beside.cookie.split('=').next(), Some(name));

    let pause = async |session: &Session, secret: &str, site| {
        session.post("/accounts/1", &format!("steer=pause&secret={secret}"), site).await
    };
    let (secret, traders_secret) = (operator.form_secret().await, trader.form_secret().await);
    assert_eq!(pause(&operator, "", "same-origin").await, 403);
    assert_eq!(pause(&operator, &traders_secret, "same-origin").await, 403);
    assert_eq!(pause(&operator, &secret, "same-site").await, 403);
    assert_eq!(pause(&trader, &traders_secret, "same-origin").await, 403);
    assert_eq!(anyone.post("/sign-in", &format!("token={token}"), "cross-site").await, 403);
    pause(&anyone, "", "same-origin").await;
    assert_eq!(stack.json(&["strategy", "show", "s"]).await["status"], "running");
    assert_eq!(pause(&operator, &secret, "same-origin").await, 303);
    assert_eq!(stack.json(&["strategy", "show", "s"]).await["status"], "paused");

    let sign_out = operator.http.post(format!("{}/sign-out", stack.url())).body(format!("secret={secret}"));
    let ended = operator.send(sign_out).await.headers()["set-cookie"].to_str().unwrap().to_owned();
    assert!(ended.starts_with(&format!("{name}=;")) && ended.contains("Path=/; Max-Age=0"), "{ended}");
}
