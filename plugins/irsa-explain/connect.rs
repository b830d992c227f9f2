//! The cluster, its account, and the further accounts of `--role-profile`.

use std::cell::OnceCell;

use common::arn::{Account, RoleArn};
use common::connect::{Clues, Connection, open_account};
use common::error::Result;
use common::flags::Flags;
use common::inventory::EksName;
use common::observed::{Failure, Read};
use common::read::AccountReader;
use common::report::Destination;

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

pub async fn open(settings: &Settings) -> Result<Sources> {
    let (connection, unnamed) = settings.cluster.open_if_need_be_without_aws().await?;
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
        self.other(account_id)
            .map_or(&self.connection.aws, |other| &other.reader)
    }

    pub fn destination(&self, account_id: &str) -> &Destination {
        self.other(account_id)
            .map_or(&self.connection.destination, |other| &other.destination)
    }

    /// Whether a command for the role's account can be given.
    pub fn reaches(&self, role: &RoleArn) -> bool {
        let id = role.account().id;
        self.other(&id).is_some() || self.connection.cluster_ref().account == Some(id)
    }

    pub fn eks(&self) -> Option<&EksName> {
        self.connection.eks.as_ref()
    }

    pub fn region(&self) -> &str {
        self.connection.aws.region()
    }

    fn other(&self, account_id: &str) -> Option<&OtherAccount> {
        self.others
            .iter()
            .find(|other| other.id.get().is_some_and(|account| account.id == account_id))
    }
}
