//! The engine's side: QuickJS in a process of its own, which is this program diverted before `main`.
//! It only passes lines to and from `prelude.js`.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufRead, Read, Write};

use rquickjs::context::EvalOptions;
use rquickjs::{Context, Ctx, Function, Object, Runtime, Value};
use serde_json::json;

use super::protocol::{MARKER, OUT_OF_MEMORY, Setup};
use crate::sandbox;

const PRELUDE: &str = include_str!("prelude.js");
/// The global under which the prelude leaves its functions for the engine.
const DRIVER: &str = "__reckon";
/// Half of the usual stack of a main thread.
const STACK_BYTES: usize = 4 << 20;

#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = divert;

extern "C" fn divert() {
    if std::env::var_os(MARKER).is_some() {
        if let Err(error) = serve() {
            send(json!({ "ended": { "error": error.to_string() } }).to_string());
        }
        exit(0);
    }
}

fn exit(code: i32) -> ! {
    // SAFETY: ends the process without running the exit handlers of a `main` that never ran.
    unsafe { libc::_exit(code) }
}

fn send(line: String) {
    if writeln!(io::stdout(), "{line}").is_err() {
        exit(1);
    }
}

fn serve() -> Result<(), Box<dyn Error>> {
    let mut lines = io::stdin().lock().lines();
    let setup: Setup = serde_json::from_str(&lines.next().transpose()?.unwrap_or_default())?;
    let mut inputs = BTreeMap::new();
    for (name, path) in setup.inputs {
        let cannot = |error| format!("cannot open the attachment {name}: {error}");
        let file = File::open(path).map_err(cannot)?;
        inputs.insert(name, (file.metadata()?.len(), file));
    }
    let runtime = new_runtime(setup.heap_bytes)?;
    let context = Context::full(&runtime)?;
    sandbox::confine_to_computing()?;
    context.with(|context| {
        context.globals().set("host", host(&context, inputs)?)?;
        evaluate(context.clone(), PRELUDE.to_owned(), "prelude")?;
        for line in lines {
            // The prelude catches every error of a script's, unless it has no memory to do so.
            if obey(&context, line?).is_err() {
                exit(OUT_OF_MEMORY);
            }
        }
        Ok(())
    })
}

fn new_runtime(heap_bytes: u64) -> rquickjs::Result<Runtime> {
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(usize::try_from(heap_bytes).unwrap_or(usize::MAX));
    runtime.set_max_stack_size(STACK_BYTES);
    // If reckon is killed, nobody else would end a script that loops.
    let reckon = rustix::process::getppid();
    let end_if_orphaned = move || rustix::process::getppid() != reckon && exit(1);
    runtime.set_interrupt_handler(Some(Box::new(end_if_orphaned)));
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        |context, promise, reason, is_handled| {
            let noted = driver(&context, "noteRejection")
                .and_then(|note| note.call::<_, ()>((promise, reason, is_handled)));
            if noted.is_err() {
                context.catch();
            }
        },
    )));
    Ok(runtime)
}

/// All that the prelude gets from outside. `inputs` has the size of each file.
fn host<'js>(
    context: &Ctx<'js>,
    inputs: BTreeMap<String, (u64, File)>,
) -> rquickjs::Result<Object<'js>> {
    let host = Object::new(context.clone())?;
    host.set("inputNames", inputs.keys().cloned().collect::<Vec<_>>())?;
    // The prelude asks for each only once.
    let read_input = move |name: String| -> rquickjs::Result<String> {
        let mut text = String::new();
        if let Some((size, file)) = inputs.get(&name) {
            text.reserve_exact(*size as usize);
            file.take(*size).read_to_string(&mut text)?;
        }
        Ok(text)
    };
    host.set("readInput", Function::new(context.clone(), read_input)?)?;
    host.set("send", Function::new(context.clone(), send)?)?;
    let compile = |context: Ctx<'js>, source: String| evaluate(context, source, "script");
    host.set("compile", Function::new(context.clone(), compile)?)?;
    Ok(host)
}

fn evaluate<'js>(context: Ctx<'js>, source: String, name: &str) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(name.to_owned());
    context.eval_with_options(source, options)
}

fn driver<'js>(context: &Ctx<'js>, name: &str) -> rquickjs::Result<Function<'js>> {
    context.globals().get::<_, Object>(DRIVER)?.get(name)
}

fn obey(context: &Ctx, order: String) -> rquickjs::Result<()> {
    driver(context, "receive")?.call::<_, ()>((order,))?;
    while let Err(thrown) = context.drain_jobs() {
        driver(context, "fail")?.call::<_, ()>((thrown.into_value(context)?,))?;
    }
    driver(context, "pause")?.call(())
}
