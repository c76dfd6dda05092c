//! An HTTP client that repeats nothing and hides nothing.

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::*;

#[derive(Clone)]
pub struct Caller {
    http: reqwest::Client,
    url: String,
    pub token: Option<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

/// No workers and no dispatcher: traders need neither.
pub fn for_traders(options: Options) -> Options {
    options.workers(0).without(RoleKind::Dispatcher)
}

pub fn market(side: &str, quantity: impl Into<Value>) -> Value {
    json!({ "symbol": "S", "side": side, "type": "market", "quantity": quantity.into() })
}

pub fn limit(side: &str, quantity: impl Into<Value>, price: impl Into<Value>) -> Value {
    with(market(side, quantity), json!({ "type": "limit", "limit_price": price.into() }))
}

pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// One field of each row.
pub fn pluck(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

/// Several fields of one object.
pub fn pick<const N: usize>(object: &Value, fields: [&str; N]) -> Value {
    fields.into_iter().map(|field| object[field].clone()).collect()
}

pub async fn send(request: RequestBuilder) -> Reply {
    let response = in_time("an answer", request.send()).await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    Reply { status, headers, body: response.json().await.unwrap() }
}

impl Caller {
    pub fn operator(stack: &TestStack) -> Self {
        Self { http: reqwest::Client::new(), url: stack.url().into(), token: Some(stack.token().into()) }
    }

    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self { token: token.map(Into::into), ..self.clone() }
    }

    /// The same caller at another API process.
    pub fn at(&self, url: String) -> Self {
        Self { url, ..self.clone() }
    }

    /// Opens an account, as the operator, and returns its holder.
    pub async fn open(&self, name: &str, cash: u64) -> Self {
        self.open_with(json!({ "name": name, "cash": cash })).await
    }

    pub async fn open_with(&self, account: Value) -> Self {
        self.with_token(self.post("accounts", &account).await.expect(201)["token"].as_str())
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}/api/v1/{path}", self.url));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path)).await
    }

    pub async fn read(&self, path: &str) -> Value {
        self.get(path).await.expect(200)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Reply {
        send(self.request(Method::POST, path).json(body)).await
    }

    pub async fn place(&self, order: &Value) -> Reply {
        self.post("account/orders", order).await
    }

    pub async fn place_keyed(&self, order: &Value, key: &str) -> Reply {
        send(self.request(Method::POST, "account/orders").header("Idempotency-Key", key).json(order)).await
    }

    /// Places an order that must be accepted, and returns its id.
    pub async fn accepted(&self, order: &Value) -> String {
        self.place(order).await.expect(201)["id"].as_str().unwrap().into()
    }

    pub async fn cancel(&self, id: &str) -> Reply {
        send(self.request(Method::DELETE, &format!("account/orders/{id}"))).await
    }

    pub async fn order(&self, id: &str) -> Value {
        self.read(&format!("account/orders/{id}")).await
    }

    /// An order's status and fill price.
    pub async fn outcome(&self, id: &str) -> Value {
        pick(&self.order(id).await, ["status", "fill_price"])
    }
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:#}", self.body);
        self.body
    }

    /// Asserts that this is a whole problem document.
    #[track_caller]
    pub fn problem(self, status: u16, code: &str) -> Value {
        assert_eq!(pick(&self.body, ["status", "code"]), json!([status, code]), "{:#}", self.body);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(self.body["title"].is_string() && self.body["detail"].is_string(), "{}", self.body);
        assert_eq!(self.headers.contains_key("retry-after"), matches!(status, 429 | 503));
        self.expect(status)
    }
}

/// Feeds bars one at a time, and waits for each to be matched and booked.
pub struct Tape<'a> {
    stack: &'a TestStack,
    prices: Vec<[u32; 4]>,
}

impl<'a> Tape<'a> {
    /// The symbol `S`, with one bar at 100.
    pub async fn start(stack: &'a TestStack) -> Self {
        let mut tape = Self { stack, prices: Vec::new() };
        tape.flat(100).await;
        tape
    }

    pub async fn bar(&mut self, open_high_low_close: [u32; 4]) {
        self.prices.push(open_high_low_close);
        self.stack.feed(&Bars::from_prices("S", self.prices.clone())).await;
        self.stack.settle().await;
    }

    pub async fn flat(&mut self, price: u32) {
        self.bar([price; 4]).await;
    }
}
