//! The documents that make up a schema. Nothing is fetched: a reference leads to a file or nowhere.

use super::{SchemaError, rules};
use crate::json::{self, Text};
use jsonschema::{Registry, Retrieve, Uri, Validator};
use referencing::Resolver;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use url::Url;

const INLINE_ADDRESS: &str = "json-schema:///";
const MAX_FILE_BYTES: u64 = 16 << 20;

/// A version of JSON Schema.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Draft {
    #[value(name = "4")]
    V4,
    #[value(name = "6")]
    V6,
    #[value(name = "7")]
    V7,
    #[value(name = "2019-09")]
    V2019,
    #[default]
    #[value(name = "2020-12")]
    V2020,
}

#[derive(Clone, Debug, Default)]
pub struct SchemaOptions {
    /// The draft of a schema that names none in `$schema`. By default the newest that it is valid in.
    pub draft: Option<Draft>,
    /// Treats `format` as an annotation.
    pub ignore_formats: bool,
    /// Pairs of a URL prefix and the folder that holds the schemas under it.
    pub folders: Vec<(String, PathBuf)>,
}

pub(super) struct Sources {
    pub root: Arc<Value>,
    pub draft: jsonschema::Draft,
    pub options: SchemaOptions,
    address: String,
    files: Files,
    registry: Registry<'static>,
}

#[derive(Clone)]
struct Files {
    /// Only a schema that is itself a file may refer to files.
    local: bool,
    folders: Vec<(String, PathBuf)>,
    /// The text of each schema that a reference has led to.
    retrieved: Arc<Mutex<BTreeSet<String>>>,
    paths: Arc<Mutex<Vec<PathBuf>>>,
}

impl Files {
    fn new(local: bool, folders: Vec<(String, PathBuf)>) -> Self {
        Self { local, folders, retrieved: Arc::default(), paths: Arc::default() }
    }
}

impl Retrieve for Files {
    fn retrieve(&self, address: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let address = address.as_str();
        let in_folder = |(prefix, folder): &(String, PathBuf)| {
            let folder = Url::from_directory_path(std::path::absolute(folder).ok()?).ok()?;
            folder.join(&format!("./{}", address.strip_prefix(prefix)?)).ok()
        };
        let url = self.folders.iter().find_map(in_folder).or_else(|| Url::parse(address).ok().filter(|_| self.local));
        let path = url.filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
        let path =
            path.ok_or("nothing is fetched from the network; save that schema beside this one and refer to its file")?;
        let schema = read(&path)?;
        self.retrieved.lock().unwrap().insert(schema.to_string());
        self.paths.lock().unwrap().push(path);
        Ok(schema)
    }
}

fn read(path: &Path) -> Result<Value, SchemaError> {
    let unreadable = |cause: String| SchemaError::Unreadable { path: path.display().to_string(), cause };
    let text = std::fs::File::open(path).and_then(|file| crate::read_text(file, MAX_FILE_BYTES));
    json::parse_value(&text.map_err(|error| unreadable(error.to_string()))?).map_err(unreadable)
}

fn invalid(error: impl ToString) -> SchemaError {
    SchemaError::Invalid(error.to_string())
}

impl Sources {
    pub fn inline(root: Value, options: &SchemaOptions) -> Result<Self, SchemaError> {
        Self::new(root, INLINE_ADDRESS.into(), Files::new(false, options.folders.clone()), Vec::new(), options)
    }

    pub fn file(path: &Path, options: &SchemaOptions) -> Result<Self, SchemaError> {
        let root = read(path)?;
        let path = std::path::absolute(path).map_err(invalid)?;
        let address = Url::from_file_path(&path).map_err(|()| invalid("its path is not a URL"))?;
        let mut folders = options.folders.clone();
        // An `$id` moves relative references to its own site, yet their files still lie beside this one.
        let id = root.get("$id").or(root.get("id")).and_then(Value::as_str);
        let site = id.and_then(|id| Url::parse(id).ok()?.join(".").ok());
        folders.extend(site.map(String::from).zip(path.parent().map(PathBuf::from)));
        Self::new(root, address.into(), Files::new(true, folders), Vec::new(), options)
    }

    /// Its own file, if it has one, and those that its references have led to.
    pub fn paths(&self) -> Vec<PathBuf> {
        let own =
            Url::parse(&self.address).ok().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
        own.into_iter().chain(self.files.paths.lock().unwrap().clone()).collect()
    }

    /// A schema over others. `root` is given the address of each.
    pub fn combine(parts: &[&Self], root: impl FnOnce(&[String]) -> Value) -> Result<Self, SchemaError> {
        let address = |(index, part): (usize, &&Self)| match &*part.address {
            INLINE_ADDRESS => format!("{INLINE_ADDRESS}part/{index}"),
            address => address.to_owned(),
        };
        let addresses: Vec<_> = parts.iter().enumerate().map(address).collect();
        let folders = parts.iter().flat_map(|part| part.files.folders.clone()).collect();
        let files = Files::new(parts.iter().any(|part| part.files.local), folders);
        let resources =
            addresses.iter().cloned().zip(parts.iter().map(|part| part.draft.create_resource((*part.root).clone())));
        let options = SchemaOptions {
            ignore_formats: parts.iter().all(|part| part.options.ignore_formats),
            ..SchemaOptions::default()
        };
        Self::new(root(&addresses), INLINE_ADDRESS.into(), files, resources.collect(), &options)
    }

    fn new(
        root: Value,
        address: String,
        files: Files,
        others: Vec<(String, jsonschema::Resource)>,
        options: &SchemaOptions,
    ) -> Result<Self, SchemaError> {
        let (draft, root) = (draft_of(&root, options), Arc::new(root));
        if references_hide_siblings(draft) && rules::lie_beside_a_reference(&root) {
            return Err(invalid("its draft ignores x-rules beside $ref; put the $ref in an allOf"));
        }
        let mut registry = Registry::new().retriever(files.clone());
        if others.is_empty() && draft != jsonschema::Draft::Unknown {
            registry = registry.draft(draft);
        }
        let registry =
            registry.extend(others).and_then(|registry| registry.add(&address, Arc::clone(&root))?.prepare());
        Ok(Self { root, draft, options: options.clone(), address, files, registry: registry.map_err(invalid)? })
    }

    /// All that decides what is valid, wherever the files lie.
    pub fn identity(&self) -> Value {
        json!([
            *self.root,
            *self.files.retrieved.lock().unwrap(),
            format!("{:?}", self.draft),
            self.options.ignore_formats
        ])
    }

    pub fn resolver(&self) -> Result<Resolver<'_>, SchemaError> {
        Ok(self.registry.resolver(jsonschema::uri::from_str(&self.address).map_err(invalid)?))
    }

    pub fn validator(&self) -> Result<Validator<Text>, SchemaError> {
        let mut options = jsonschema::options_for::<Text>()
            .with_registry(&self.registry)
            .with_retriever(self.files.clone())
            .with_base_uri(&*self.address)
            .should_validate_formats(!self.options.ignore_formats)
            .with_keyword(rules::KEYWORD, rules::keyword);
        for format in NEWER_FORMATS {
            let validator = LazyLock::new(move || {
                jsonschema::options().should_validate_formats(true).build(&json!({"format": format}))
            });
            options = options.with_format(format, move |text: &str| {
                validator.as_ref().is_ok_and(|validator| validator.is_valid(&text.into()))
            });
        }
        if self.draft != jsonschema::Draft::Unknown {
            options = options.with_draft(self.draft);
        }
        options.build(&self.root).map_err(|error| match error.instance_path().as_str() {
            "" => invalid(error),
            pointer => invalid(format!("at {pointer}: {error}")),
        })
    }

    /// Whether the validator's own algebra proves that nothing is valid.
    pub fn is_contradictory(&self) -> bool {
        let options = jsonschema::canonical::options()
            .with_registry(&self.registry)
            .with_base_uri(&*self.address)
            .with_draft(self.draft);
        let canonical = options.offline().canonicalize(&self.root);
        canonical.is_ok_and(|schema| schema.satisfiability() == jsonschema::canonical::Satisfiability::No)
    }
}

/// Formats that generators write under draft 7, which predates them and would let anything pass.
pub const NEWER_FORMATS: [&str; 2] = ["uuid", "duration"];

/// Before 2019, a reference hides the keywords beside it.
pub fn references_hide_siblings(draft: jsonschema::Draft) -> bool {
    use jsonschema::Draft::*;
    matches!(draft, Draft4 | Draft6 | Draft7)
}

fn draft_of(root: &Value, options: &SchemaOptions) -> jsonschema::Draft {
    use jsonschema::Draft::*;
    match options.draft {
        _ if root.get("$schema").is_some() => Draft202012.detect(root),
        Some(Draft::V4) => Draft4,
        Some(Draft::V6) => Draft6,
        Some(Draft::V7) => Draft7,
        Some(Draft::V2019) => Draft201909,
        Some(Draft::V2020) => Draft202012,
        // Older generators often leave `$schema` out, and their tuples and bounds are errors today.
        None if jsonschema::draft202012::meta::is_valid(root) => Draft202012,
        None if jsonschema::draft7::meta::is_valid(root) => Draft7,
        None if jsonschema::draft4::meta::is_valid(root) => Draft4,
        None => Draft202012,
    }
}
