//! The routes under `/api/v1`, grouped by who may call them.

mod accounts;
mod bars;
mod cutover;
mod document;
mod events;
mod history;
mod leaderboard;
mod operations;
mod orders;
mod paging;
mod steering;
mod strategies;
mod upkeep;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::header;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use picket_api::PREFIX;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::document::Audience;
use crate::http_error::{self, HttpError};
use crate::{App, access, limits};

type Routes = OpenApiRouter<App>;

pub fn routes(app: &App) -> Router<App> {
    let named = from_fn_with_state(app.clone(), history::by_name);
    let operator = Routes::new()
        .routes(routes!(bars::store))
        .routes(routes!(strategies::add, strategies::list))
        .routes(routes!(steering::update))
        .routes(routes!(bars::pass))
        .routes(routes!(strategies::symbols, steering::change_symbols))
        .layer(DefaultBodyLimit::max(limits::OPERATOR_BODY_BYTES))
        .routes(routes!(bars::streams))
        .routes(routes!(strategies::show))
        .routes(routes!(strategies::logs))
        .routes(routes!(steering::pause))
        .routes(routes!(steering::resume))
        .routes(routes!(steering::stop))
        .routes(routes!(steering::archive))
        .nest("/strategies/{name}", history::routes().route_layer(named.clone()))
        .routes(routes!(accounts::create))
        .routes(routes!(accounts::rotate, accounts::revoke))
        .nest("/accounts/{name}", history::routes().routes(routes!(accounts::show)).route_layer(named))
        .routes(routes!(operations::status))
        .routes(routes!(operations::settled))
        .routes(routes!(operations::verify))
        .routes(routes!(operations::post_trade))
        .routes(routes!(operations::dead_letters))
        .routes(routes!(operations::dead_letter))
        .merge(cutover::routes())
        .merge(upkeep::routes())
        .route_layer(from_fn_with_state(app.clone(), access::operator));
    let own = history::routes()
        .routes(routes!(accounts::show))
        .routes(routes!(orders::place))
        .routes(routes!(orders::show, orders::cancel))
        .routes(routes!(events::stream));
    let trader = Routes::new().nest("/account", own).route_layer(from_fn_with_state(app.clone(), access::trader));
    let public = Routes::new().routes(routes!(leaderboard::page)).routes(routes!(leaderboard::rank));

    let (public, document) = document::describe(public, Audience::Anyone).split_for_parts();
    let (private, private_document) = document::describe(operator, Audience::Operator)
        .merge(document::describe(trader, Audience::Account))
        .split_for_parts();
    let document = document::render(document.merge_from(private_document));
    let public = public
        .route("/openapi.json", get(async move || ([(header::CONTENT_TYPE, "application/json")], document)))
        .route_layer(from_fn_with_state(app.clone(), access::anyone));
    public
        .merge(private)
        .layer(DefaultBodyLimit::max(limits::BODY_BYTES))
        .fallback(async || HttpError::not_found(format!("there is no such route; {PREFIX}/openapi.json lists them")))
        .method_not_allowed_fallback(http_error::wrong_method)
}
