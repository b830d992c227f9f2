//! The search for role ARNs in ConfigMaps, earlier revisions and custom resources. Secrets are never read.

use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::ClusterReader;
use crate::inventory::{Collection, Listing, Mention, Mentioner, SearchedKind};
use crate::kubernetes::accounts::CONFIG_MAPS;
use crate::kubernetes::list::Query;

const REVISIONS: Collection = Collection::of::<ControllerRevision>();
const DEFINITIONS: Collection = Collection::of::<CustomResourceDefinition>();
/// One of these objects can be a megabyte, so few are in memory at a time.
const PAGE_SIZE: u32 = 100;
const KINDS_AT_ONCE: usize = 8;

struct Searchable {
    /// `configmaps`, and `configmap`.
    plural: String,
    singular: String,
    query: Query,
}

impl ClusterReader {
    /// One result for each kind. If the custom kinds cannot be listed, their definitions stand for them.
    pub async fn search_for_roles(&self) -> Vec<SearchedKind> {
        let mut kinds = vec![built_in(CONFIG_MAPS), built_in(REVISIONS)];
        let mut results = Vec::new();
        let definitions = in_small_pages(Query::new(DEFINITIONS, None, None));
        match self
            .kube
            .list_pages(definitions, |definition| Ok(custom(definition)))
            .await
        {
            Ok(custom_kinds) => kinds.extend(custom_kinds),
            Err(failure) => results.push(SearchedKind::new(DEFINITIONS.plural, Listing::Unreadable(failure))),
        }
        let searches = stream::iter(kinds)
            .map(|kind| self.search(kind))
            .buffered(KINDS_AT_ONCE);
        results.extend(searches.collect::<Vec<_>>().await);
        results
    }

    async fn search(&self, kind: Searchable) -> SearchedKind {
        let keep = |json: Box<RawValue>| {
            let mentions = Mention::in_object(json.get())?;
            if mentions.is_empty() {
                return Ok(None);
            }
            let Name { name, namespace } = serde_json::from_str::<Named>(json.get())?.metadata;
            Ok(Some(Mentioner {
                reference: format!("{}/{name}", kind.singular),
                namespace,
                mentions,
            }))
        };
        let found = self.kube.list_pages(in_small_pages(kind.query), keep).await;
        SearchedKind::new(&kind.plural, found.into())
    }
}

fn in_small_pages(query: Query) -> Query {
    Query {
        parameters: query.parameters.limit(PAGE_SIZE),
        ..query
    }
}

fn built_in(kind: Collection) -> Searchable {
    Searchable {
        plural: kind.plural.to_owned(),
        singular: kind.kind.to_ascii_lowercase(),
        query: Query::new(kind, None, None),
    }
}

/// `None` for a kind that the server does not serve, and so nothing can read.
fn custom(definition: Definition) -> Option<Searchable> {
    let Spec { group, names, versions } = definition.spec;
    let conditions = definition.status.conditions.unwrap_or_default();
    if conditions
        .iter()
        .any(|it| it.r#type == "Established" && it.status == "False")
    {
        return None;
    }
    // The stored version needs no conversion webhook, which may be down.
    let version = versions
        .iter()
        .filter(|version| version.served)
        .max_by_key(|version| version.storage)?;
    let plural = format!("{}.{group}", names.plural);
    let query = Query {
        action: format!("list {plural}"),
        path: format!("/apis/{group}/{}/{}", version.name, names.plural),
        list_kind: names.list_kind,
        parameters: Default::default(),
    };
    Some(Searchable {
        plural,
        singular: format!("{}.{group}", names.kind.to_ascii_lowercase()),
        query,
    })
}

#[derive(Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Deserialize)]
struct Name {
    name: String,
    namespace: Option<String>,
}

/// A CustomResourceDefinition without its schema, which is nearly all of it.
#[derive(Deserialize)]
struct Definition {
    spec: Spec,
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    group: String,
    names: Names,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Names {
    plural: String,
    kind: String,
    list_kind: String,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    served: bool,
    storage: bool,
}

#[derive(Deserialize)]
struct Status {
    conditions: Option<Vec<Condition>>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}
