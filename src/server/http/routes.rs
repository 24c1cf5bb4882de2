//! The table of routes, from which both the router and the OpenAPI document are made.

use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::{HeaderValue, Method, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{self, MethodFilter, MethodRouter};
use axum::{Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::{events, handlers};
use crate::server::Shared;
use crate::server::problem::ProblemKind::{
    Conflict, Draining, Forbidden, Invalid, KeyReused, NotFound, TooLarge, TooMany, Unauthorized,
};
use crate::server::problem::{Problem, ProblemKind};
use crate::server::task::{Filter, Me, NewTask, Task, TaskPage};

const TASKS: &str = "/api/projects/{project}/background-tasks";
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const PAGE: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/app.js", SCRIPT, include_str!("../page/app.js")),
    ("/api.js", SCRIPT, include_str!("../page/api.js")),
    ("/parts.js", SCRIPT, include_str!("../page/parts.js")),
    ("/list.js", SCRIPT, include_str!("../page/list.js")),
    ("/task.js", SCRIPT, include_str!("../page/task.js")),
    ("/transcript.js", SCRIPT, include_str!("../page/transcript.js")),
];

#[derive(Clone, Copy)]
enum Answer {
    Json(u16, fn(&mut SchemaGenerator) -> Schema),
    Text(&'static str),
    Nothing,
}

#[derive(Clone, Copy)]
enum Input {
    None,
    NewTask,
    Filter,
    LastEventId,
}

struct Route {
    method: Method,
    path: String,
    name: &'static str,
    summary: &'static str,
    input: Input,
    answer: Answer,
    problems: Vec<ProblemKind>,
    handler: MethodRouter<Shared>,
}

impl Route {
    fn new<T: 'static>(
        method: Method,
        path: &str,
        name: &'static str,
        summary: &'static str,
        answer: Answer,
        handler: impl Handler<T, Shared>,
    ) -> Self {
        let handler = routing::on(
            MethodFilter::try_from(method.clone()).unwrap_or(MethodFilter::GET),
            handler,
        );
        let mut problems = vec![Unauthorized, Forbidden, Invalid];
        problems.extend(path.contains('{').then_some(NotFound));
        Self {
            method,
            path: path.to_owned(),
            name,
            summary,
            input: Input::None,
            answer,
            problems,
            handler,
        }
    }

    fn takes(self, input: Input) -> Self {
        Self { input, ..self }
    }

    fn or(mut self, problems: &[ProblemKind]) -> Self {
        self.problems.extend(problems);
        self
    }
}

fn table() -> Vec<Route> {
    let task = |status| Answer::Json(status, SchemaGenerator::subschema_for::<Task>);
    let one = |rest: &str| format!("{TASKS}/{{id}}{rest}");
    let health = Route::new(
        Method::GET,
        "/healthz",
        "health",
        "Whether the server takes tasks",
        Answer::Json(200, SchemaGenerator::subschema_for::<Value>),
        handlers::health,
    );
    vec![
        Route { problems: vec![Draining], ..health },
        Route::new(
            Method::GET,
            "/metrics",
            "metrics",
            "Figures for Prometheus",
            Answer::Text("text/plain"),
            handlers::metrics,
        ),
        Route::new(
            Method::GET,
            "/api/me",
            "me",
            "The token's user and projects",
            Answer::Json(200, SchemaGenerator::subschema_for::<Me>),
            handlers::me,
        ),
        Route::new(
            Method::POST,
            TASKS,
            "createTask",
            "Hand in a task",
            task(201),
            handlers::create,
        )
        .takes(Input::NewTask)
        .or(&[Conflict, TooLarge, KeyReused, TooMany, Draining]),
        Route::new(
            Method::GET,
            TASKS,
            "listTasks",
            "List tasks, newest first",
            Answer::Json(200, SchemaGenerator::subschema_for::<TaskPage>),
            handlers::list,
        )
        .takes(Input::Filter),
        Route::new(Method::GET, &one(""), "showTask", "Show a task", task(200), handlers::show),
        Route::new(
            Method::DELETE,
            &one(""),
            "deleteTask",
            "Remove a task that has ended, with its log",
            Answer::Nothing,
            handlers::delete,
        )
        .or(&[Conflict]),
        Route::new(
            Method::POST,
            &one("/cancel"),
            "cancelTask",
            "Stop a task",
            task(200),
            handlers::cancel,
        )
        .or(&[Conflict]),
        Route::new(
            Method::POST,
            &one("/retry"),
            "retryTask",
            "Queue a task again, under the same id",
            task(200),
            handlers::retry,
        )
        .or(&[Conflict, TooMany, Draining]),
        Route::new(
            Method::GET,
            &one("/patch"),
            "getPatch",
            "The task's work, for `git apply`",
            Answer::Text("text/x-diff"),
            handlers::patch,
        ),
        Route::new(
            Method::GET,
            &one("/events"),
            "followEvents",
            "The job's events, until its last",
            Answer::Text("text/event-stream"),
            events::events,
        )
        .takes(Input::LastEventId)
        .or(&[TooMany]),
    ]
}

pub(crate) fn router(server: &Shared, for_workers: Router) -> Router {
    let document = Json(openapi());
    let mut router = Router::new().route("/openapi.json", routing::get(async || document));
    for route in table() {
        router = router.route(&route.path, route.handler);
    }
    for (path, kind, content) in PAGE {
        router = router
            .route(path, routing::get(async move || ([(header::CONTENT_TYPE, kind)], content)));
    }
    router
        .fallback(async || NotFound.because("there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            ProblemKind::MethodNotAllowed.because("the route does not take this method")
        })
        .layer(middleware::from_fn_with_state(server.clone(), on_every_response))
        .with_state(server.clone())
        .merge(for_workers)
}

async fn on_every_response(State(server): State<Shared>, request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    server.metrics.note_response(response.status().as_u16());
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn openapi() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut inputs, mut outputs) =
        (settings.clone().into_generator(), settings.for_serialize().into_generator());
    let mut paths = json!({});
    for route in table() {
        paths[&route.path][route.method.as_str().to_lowercase()] =
            operation(&route, &mut inputs, &mut outputs);
    }
    let mut schemas = inputs.take_definitions(true);
    schemas.extend(outputs.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": { "title": "reckon", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "components": { "schemas": schemas, "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
    })
}

fn operation(route: &Route, inputs: &mut SchemaGenerator, outputs: &mut SchemaGenerator) -> Value {
    let as_json = |schema: Schema| json!({ "application/json": { "schema": schema } });
    let parameter = |place: &str, name: &str, schema: Value| json!({ "in": place, "name": name, "required": place == "path", "schema": schema });
    let named = [("project", "^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"), ("id", "^[0-9a-f]+$")]
        .into_iter()
        .filter(|(name, _)| route.path.contains(&format!("{{{name}}}")));
    let mut parameters: Vec<_> = named
        .map(|(name, pattern)| {
            parameter("path", name, json!({ "type": "string", "pattern": pattern }))
        })
        .collect();
    let mut operation = json!({ "operationId": route.name, "summary": route.summary });
    match route.input {
        Input::None => {}
        Input::NewTask => {
            parameters.push(parameter(
                "header",
                "Idempotency-Key",
                json!({ "type": "string", "minLength": 1, "maxLength": 255 }),
            ));
            operation["requestBody"] =
                json!({ "required": true, "content": as_json(inputs.subschema_for::<NewTask>()) });
        }
        Input::Filter => {
            let filter = crate::config::schema_of::<Filter>();
            for (name, schema) in filter["properties"].as_object().into_iter().flatten() {
                // A parameter that is not given is left out, and is never null.
                let mut schema = schema.clone();
                schema["type"] = schema["type"][0].take();
                schema
                    .get_mut("enum")
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .for_each(|words| words.retain(Value::is_string));
                parameters.push(parameter("query", name, schema));
            }
        }
        Input::LastEventId => parameters.extend([
            parameter(
                "header",
                "Last-Event-ID",
                json!({ "type": "string", "pattern": "^[0-9]{1,18}$" }),
            ),
            parameter("query", "follow", json!({ "type": "boolean", "default": true })),
        ]),
    }
    operation["parameters"] = parameters.into();
    operation["responses"] = match route.answer {
        Answer::Json(status, schema) => {
            json!({ status.to_string(): { "description": "Done", "content": as_json(schema(outputs)) } })
        }
        Answer::Text(kind) => json!({ "200": { "description": "Done", "content": { kind: {} } } }),
        Answer::Nothing => json!({ "204": { "description": "Done" } }),
    };
    for status in route.problems.iter().map(|kind| kind.status()) {
        operation["responses"][status.as_str()] = json!({ "description": status.canonical_reason(), "content": as_json(outputs.subschema_for::<Problem>()) });
    }
    if route.problems.contains(&Unauthorized) {
        operation["security"] = json!([{ "token": [] }]);
    }
    operation
}
