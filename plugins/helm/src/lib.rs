//! A templater for Helm charts.
//!
//! `chart` loads a chart and works out its values, `belay_gotemplate` runs its templates,
//! `functions` is what only a chart's templates can call, and `output` makes manifests of the result.

mod chart;
mod functions;
mod limits;
mod output;
mod release_name;
mod schema;
mod settings;

use belay_gotemplate::codec::json;
use belay_gotemplate::functions::Library;
use belay_gotemplate::template::{Engine, Source, Trace};
use belay_gotemplate::value::{Map, MapType, Value};
use belay_sdk::Failure;
use belay_sdk::template::{Host, Manifests, RenderRequest, RenderResponse};
use bstr::ByteSlice;

use chart::{Chart, File, Renderable};
use output::{Definitions, Rendered};
use settings::Settings;

belay_sdk::export_templater!(render_in_sandbox, markers: ["Chart.yaml"]);

/// Enough for most charts. Pages that are never touched cost nothing.
const EXPECTED_HEAP_BYTES: usize = 32 << 20;

fn render_in_sandbox(
    request: &RenderRequest,
    host: &mut dyn Host,
) -> Result<RenderResponse, Failure> {
    // The heap would otherwise grow by 64 KiB at a time, each time with a system call.
    std::hint::black_box(Vec::<u8>::with_capacity(EXPECTED_HEAP_BYTES));
    render(request, host)
}

/// Renders the one chart among the inputs. The previous step's output is kept before it.
pub fn render(request: &RenderRequest, host: &mut dyn Host) -> Result<RenderResponse, Failure> {
    if let Some(named) = release_name::applied(request, host)? {
        return render(&named, host);
    }
    let settings = Settings::of(request)?;
    if settings.is_rendered {
        return as_rendered(request, &settings);
    }
    let inputs = request.inputs.split_first();
    let Some((input, added)) = inputs.filter(|it| it.1.len() == settings.subcharts.len()) else {
        let count = request.inputs.len();
        return Err(Failure::new(format!(
            "helm takes one chart with -f, but got {count} inputs; give values with --values"
        )));
    };
    let given = chart::merge_values(&request.values)?;
    let mut about = Vec::from_iter(json_field("values", &given));
    let (chart, values) = Chart::prepare(input, added, &settings, &given, host)?;
    about.extend(json_field("chart", &chart.metadata.summary()));
    if settings.is_deploying {
        about.extend(json_field("allValues", &values));
    }
    if settings.validates_schema {
        chart.validate(&values, host)?;
    }
    let definitions = match settings.includes_crds {
        true => chart.definitions(),
        false => Vec::new(),
    };
    let definitions = Definitions::read(&definitions, settings.is_deploying)?;
    let installed = definitions.installed();
    let served = output::apis_with(&request.cluster.apis, &installed);
    let templates = chart.renderables(&values, request, &served, &settings)?;
    let extension = functions::extension(installed);
    let mut engine = Engine::new(Library::new(host, settings.now, settings.clock, extension));
    let rendered = run(&mut engine, &templates)?;
    let sources: Vec<_> = templates.iter().map(|it| &*it.file.data).collect();
    let outputs: Vec<_> = rendered.iter().map(|it| &*it.text).collect();
    if !(engine.functions.finish(&sources, &outputs)).map_err(Failure::new)? {
        // The host now remembers these templates, so this happens once at most.
        return render(request, host);
    }

    let notes_name = format!("{}/templates/NOTES.txt", chart.metadata.name);
    let notes = rendered.iter().find(|file| file.name == notes_name);
    let notes = notes
        .map(|file| file.text.to_str_lossy().trim().to_owned())
        .filter(|notes| !notes.is_empty());
    let mut files = request.previous.clone().unwrap_or_default();
    let mut lines = vec![Vec::new(); files.len()];
    for (file, line) in output::manifests(definitions, &rendered, settings.is_deploying)? {
        files.push(file);
        lines.push(vec![[1, line]]);
    }
    about.push(format!("\"lines\":{lines:?}"));
    Ok(RenderResponse {
        notes,
        extra: format!("{{{}}}", about.join(",")),
        ..RenderResponse::manifests(files)
    })
}

/// Gives plain manifests what Helm does after rendering: its order, hooks and resource policies.
fn as_rendered(request: &RenderRequest, settings: &Settings) -> Result<RenderResponse, Failure> {
    if !request.inputs.is_empty() || !request.values.is_empty() {
        return Err(Failure::new(
            "with `rendered=true`, helm takes only the previous templater's output",
        ));
    }
    let files = Vec::from_iter(request.previous.iter().flatten().map(File::of_text));
    let rendered = Vec::from_iter(files.iter().map(|file| Rendered {
        name: &file.name,
        file,
        text: file.data.to_vec(),
        trace: Trace::of_plain_file(),
    }));
    let definitions = Definitions::read(&[], settings.is_deploying)?;
    let mut manifests = Manifests::default();
    for (file, line) in output::manifests(definitions, &rendered, settings.is_deploying)? {
        manifests.add_document(
            &file.name,
            line,
            &format!("{}\n", file.text.strip_suffix('\n').unwrap_or(&file.text)),
        );
    }
    Ok(manifests.into())
}

/// Written at once, as templates may change a map. JSON has no form for a value such as NaN.
fn json_field(key: &str, map: &Map) -> Option<String> {
    let text = json::write(&map.clone().into(), json::Style::Raw).ok()?;
    Some(format!("\"{key}\":{}", text.to_str_lossy()))
}

fn run<'a>(
    engine: &mut Engine<Library>,
    templates: &'a [Renderable],
) -> Result<Vec<Rendered<'a>>, Failure> {
    for Renderable { name, file, .. } in templates {
        engine.add(
            name,
            Source {
                file: Some(file.origin.clone()),
                text: file.data.clone(),
            },
        )?;
    }
    let mut rendered = Vec::new();
    for template in templates.iter().filter(|template| !template.is_partial()) {
        let about = Map::of([
            ("Name", Value::text(&template.name)),
            ("BasePath", Value::text(&template.base_path)),
        ]);
        template
            .context
            .set("Template", about.typed(MapType::Values));
        let (text, trace) = engine.render(&template.name, template.context.clone().into())?;
        rendered.push(Rendered {
            name: &template.name,
            file: template.file,
            text,
            trace,
        });
    }
    Ok(rendered)
}
