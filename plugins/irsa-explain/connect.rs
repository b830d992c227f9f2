//! The cluster, its account, and the further accounts of `--role-profile`.

use std::cell::OnceCell;

use common::arn::{Account, RoleArn};
use common::connect::{Choice, Clues, Connection, open_account};
use common::error::Result;
use common::flags::Flags;
use common::inventory::EksName;
use common::observed::{Failure, Read};
use common::read::AccountReader;
use common::report::{ClusterRef, Destination};

use crate::settings::Settings;

pub struct Sources {
    pub connection: Connection,
    /// Why EKS could not tell the cluster's name.
    pub unnamed: Option<Failure>,
    pub others: Vec<OtherAccount>,
}

pub struct OtherAccount {
    pub reader: AccountReader,
    destination: Destination,
    id: OnceCell<Account>,
}

/// Where the commands of a remedy must act.
pub struct Destinations {
    pub home: Destination,
    /// By the account's ID.
    others: Vec<(String, Destination)>,
    /// `None` for a run that has not connected.
    pub cluster: Option<ClusterRef>,
    pub eks: Option<EksName>,
}

pub async fn open(settings: &Settings, cluster: &Choice) -> Result<Sources> {
    let (connection, unnamed) = cluster.open_if_need_be_without_aws().await?;
    let mut others = Vec::new();
    for profile in &settings.role_profiles {
        let flags = Flags {
            profile: Some(profile.clone()),
            ..settings.flags.clone()
        };
        let reader = open_account(&flags, Some(connection.aws.region().to_owned()), &Clues::default()).await?;
        others.push(OtherAccount {
            destination: Destination::new(&flags, &reader),
            reader,
            id: OnceCell::new(),
        });
    }
    Ok(Sources {
        connection,
        unnamed,
        others,
    })
}

impl OtherAccount {
    pub async fn identify(&self) -> Read<Account> {
        let account = self.reader.account().await?;
        Ok(self.id.get_or_init(|| account).clone())
    }
}

impl Sources {
    /// For an account that has been read: a `--role-profile`'s, or else the run's own.
    pub fn reader(&self, account_id: &str) -> &AccountReader {
        let is_it = |other: &&OtherAccount| other.id.get().is_some_and(|account| account.id == account_id);
        self.others
            .iter()
            .find(is_it)
            .map_or(&self.connection.aws, |other| &other.reader)
    }

    pub fn destinations(&self) -> Destinations {
        let others = self
            .others
            .iter()
            .filter_map(|it| Some((it.id.get()?.id.clone(), it.destination.clone())));
        Destinations {
            home: self.connection.destination.clone(),
            others: others.collect(),
            cluster: Some(self.connection.cluster_ref()),
            eks: self.connection.eks.clone(),
        }
    }
}

impl Destinations {
    pub fn offline(flags: &Flags) -> Self {
        Self {
            home: Destination::offline(flags, flags.region.as_deref()),
            others: Vec::new(),
            cluster: None,
            eks: None,
        }
    }

    pub fn of(&self, role: &RoleArn) -> &Destination {
        self.other(role).unwrap_or(&self.home)
    }

    /// Whether a command for the role's account can be given.
    pub fn reaches(&self, role: &RoleArn) -> bool {
        self.other(role).is_some()
            || self
                .cluster
                .as_ref()
                .is_some_and(|it| it.account == Some(role.account().id))
    }

    pub fn region(&self) -> &str {
        self.cluster
            .as_ref()
            .and_then(|it| it.region.as_deref())
            .unwrap_or_default()
    }

    fn other(&self, role: &RoleArn) -> Option<&Destination> {
        let id = role.account().id;
        self.others
            .iter()
            .find(|(its, _)| *its == id)
            .map(|(_, destination)| destination)
    }
}
