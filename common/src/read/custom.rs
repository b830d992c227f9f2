//! Custom resources of kinds that a cluster may not have.

use futures::future::join_all;
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroupList;
use serde_json::Value;

use super::ClusterReader;
use crate::inventory::Listing;
use crate::kubernetes::list::Query;
use crate::observed::{Kind, Read};

/// The API group, the plural and the kind.
pub(super) type CustomKind = [&'static str; 3];

impl ClusterReader {
    /// One listing for each kind whose group the cluster has. Discovery comes first, since RBAC refuses even a kind that
    /// does not exist.
    pub(super) async fn custom_objects<T>(
        &self,
        kinds: &[CustomKind],
        keep: impl Fn(&Value, CustomKind) -> Option<T>,
    ) -> Vec<Listing<Vec<T>>> {
        let served: Read<APIGroupList> = self.kube.request("get /apis", Method::GET, "/apis", None).await;
        let served = match served {
            Ok(served) => served.groups,
            Err(failure) => return vec![Listing::Unreadable(failure)],
        };
        let listings = kinds.iter().filter_map(|kind| {
            let group = served.iter().find(|group| group.name == kind[0])?;
            let versions = group.preferred_version.iter().chain(&group.versions);
            Some(self.objects_of(*kind, versions.map(|it| it.version.as_str()).collect(), &keep))
        });
        join_all(listings).await
    }

    /// The group may hold only other kinds, or have this one in another version.
    async fn objects_of<T>(
        &self,
        custom @ [group, plural, kind]: CustomKind,
        mut versions: Vec<&str>,
        keep: &impl Fn(&Value, CustomKind) -> Option<T>,
    ) -> Listing<Vec<T>> {
        versions.dedup();
        for version in versions {
            let query = Query {
                action: format!("list {plural}.{group}"),
                path: format!("/apis/{group}/{version}/{plural}"),
                list_kind: format!("{kind}List"),
                parameters: Default::default(),
            };
            match self.kube.list_pages(query, |object| Ok(keep(&object, custom))).await {
                // The API server says it in plain text where no definition has that path.
                Err(failure) if failure.kind == Kind::NotFound || failure.is_bare_404() => {}
                listed => return listed.into(),
            }
        }
        Listing::Whole(Vec::new())
    }
}
