//! ARNs, issuers, durations, globs, and text on its way to a terminal or a shell.

use std::time::Duration;

use kubectl_eks_common::arn::{Account, RoleArn};
use kubectl_eks_common::duration;
use kubectl_eks_common::filter::Filter;
use kubectl_eks_common::issuer::Issuer;
use kubectl_eks_common::output::{self, text};
use kubectl_eks_common::service_account::ServiceAccountName;
use proptest::prelude::*;

proptest! {
    #![proptest_config(lab::seeded(256))]

    #[test]
    fn an_arn_keeps_its_parts(
        partition in "aws(-cn|-us-gov)?", account in "[0-9]{1,14}", path in "/([!-.0-~]{1,8}/){0,3}", name in "[A-Za-z0-9_+=,.@-]{1,64}",
    ) {
        let text = format!("arn:{partition}:iam::{account}:role{path}{name}");
        let arn = RoleArn::parse(&text).unwrap();
        prop_assert_eq!((arn.to_string(), arn.path(), arn.name()), (text, path.as_str(), name.as_str()));
        let respelt = RoleArn::parse(&format!("arn:{partition}:iam::{account}:role/x/{}", name.to_uppercase())).unwrap();
        let elsewhere = RoleArn::parse(&format!("arn:{partition}:iam::{account}0:role{path}{name}")).unwrap();
        prop_assert!(arn.same_role(&respelt) && arn.same_role(&arn.without_path()) && !arn.same_role(&elsewhere));
    }

    #[test]
    fn what_is_accepted_reads_back_the_same(text in r"(arn:aws:iam::1:role|https://oidc\.eks\.|https://|1)?(\PC|[/:.0-9a-z]){0,12}") {
        prop_assert!(RoleArn::parse(&text).is_none_or(|arn| arn.to_string() == text));
        prop_assert!(Issuer::parse(&text).is_none_or(|issuer| Issuer::parse(issuer.as_str()) == Some(issuer)));
        prop_assert!(duration::parse(&text).is_err() || text.trim().is_ascii());
    }

    #[test]
    fn spellings_of_an_issuer_agree(region in "[a-z]{2}-[a-z]{4}-[1-9]", id in "[A-F0-9]{10,32}") {
        let parse = |text: String| Issuer::parse(&text).unwrap();
        let plain = parse(format!("oidc.eks.{region}.amazonaws.com/id/{id}"));
        prop_assert_eq!(&parse(format!(" https://OIDC.eks.{region}.amazonaws.com:443/id/{id}")), &plain);
        let with_slash = parse(format!("{plain}/"));
        prop_assert!(with_slash != plain && with_slash.same_cluster(&plain));
        prop_assert_eq!(&kubectl_eks_common::flags::issuer(with_slash.as_str()).unwrap(), &plain);
        prop_assert_eq!(plain.eks_region(), Some(region.as_str()));
        let dual_stack = parse(format!("oidc-eks.{region}.api.aws/id/{id}"));
        prop_assert!(dual_stack != plain && dual_stack.same_cluster(&plain));
        let lookalike = parse(format!("oidc.eks.{region}.amazonaws.com.example.com/id/{id}"));
        prop_assert!(lookalike.eks_region().is_none() && !lookalike.same_cluster(&plain));
    }

    #[test]
    fn durations_add_up(days in 0..999_u64, hours in 0..99_u64, seconds in 0..99_u64) {
        let total = Duration::from_secs(days * 86_400 + hours * 3600 + seconds);
        prop_assert_eq!(duration::parse(&format!("{days}d{hours}h{seconds}s")), Ok(total));
    }

    #[test]
    fn a_shell_gives_a_quoted_word_back(word in r"([ -~]|\x1b|\n|é|\u{202e}){0,12}") {
        let script = format!("printf %s {}", text::quote(&word));
        let printed = std::process::Command::new("/bin/sh").env_clear().args(["-c", &script]).output().unwrap().stdout;
        prop_assert_eq!(String::from_utf8(printed).unwrap(), word.replace('\n', " ").replace(['\x1b', '\u{202e}'], ""));
    }
}

#[test]
fn what_is_no_role_arn_is_refused() {
    for text in [
        "",
        "node",
        "arn:aws:iam::1:user/x",
        "arn:aws:iam::1:role/",
        "arn:aws:iam::1:roles/x",
        "arn:aws:sts::1:assumed-role/x/y",
    ] {
        assert_eq!(RoleArn::parse(text), None, "{text}");
    }
}

#[test]
fn a_bare_name_means_a_role_of_this_account() {
    let account = Account {
        partition: "aws-cn".to_owned(),
        id: "1".to_owned(),
    };
    assert_eq!(
        account.role_meant_by(" web\n").unwrap().to_string(),
        "arn:aws-cn:iam::1:role/web"
    );
    assert_eq!(account.role_meant_by("${ROLE}"), None);
}

#[test]
fn unclear_durations_are_refused() {
    for text in [
        "",
        "90",
        "d",
        "-1d",
        "1y",
        "1d 2h",
        "1..2s",
        "1e9s",
        "99999999999999999999w",
    ] {
        assert!(duration::parse(text).is_err(), "{text}");
    }
    assert_eq!(duration::parse("1.5m250ms"), Ok(Duration::from_millis(90_250)));
}

#[test]
fn names_that_could_leave_their_url_are_refused() {
    for text in ["a/../b", "a/b?x", "../b", "a/", "/b", "A/b", "a/b/c", "a/.."] {
        assert_eq!(ServiceAccountName::parse(text), None, "{text}");
    }
    assert!(ServiceAccountName::parse("a-1/b.c").is_some());
}

#[test]
fn globs_are_eksctls() {
    for (include, exclude, admitted) in [
        ("*", "x", "a/web a/web-2 b/dns"),
        ("web", "x", ""),
        ("a*", "*2", "a/web"),
        ("a?web,b/**", "x", "a/web b/dns"),
        ("[!a]/*", "x", "b/dns"),
        ("*/{web,dns}", "x", "a/web b/dns"),
        ("\"*/{web,dns}\"", "a/*", "b/dns"),
        ("A/*", "x", ""),
    ] {
        let filter = Filter::new(&[include.to_owned()], &[exclude.to_owned()]).unwrap();
        let names: Vec<_> = ["a/web", "a/web-2", "b/dns"]
            .into_iter()
            .filter(|name| filter.admits(name))
            .collect();
        assert_eq!(names.join(" "), admitted, "{include} but not {exclude}");
    }
    assert!(Filter::new(&["[a".to_owned()], &[]).is_err() && Filter::new(&[String::new()], &[]).is_err());
}

#[test]
fn yaml_output_quotes_what_yaml_1_1_would_misread() {
    for value in [
        "yes", "On", "n", "010", "1.10", "1e3", "0x1F", "1_000", "null", "~", "true", "",
    ] {
        let printed = output::yaml(&serde_json::json!({"k": value})).unwrap();
        assert!(
            [format!("k: \"{value}\"\n"), format!("k: '{value}'\n")].contains(&printed),
            "{printed}"
        );
    }
}

proptest::proptest! {
    #![proptest_config(lab::seeded(20_000))]

    /// A tag just before a comma is the one known panic, and the plugins turn it into an error.
    #[test]
    fn no_text_makes_the_yaml_parser_panic(text in r#"([-\[\]{}:,?&*|>'"\\%#@ \t\r\na1.xu+é\u{85}\u{feff}\x00]|---|\.\.\.|!a |!!str |<<){0,24}"#) {
        if let Err(error) = kubectl_eks_common::input::yaml::parse(&text) {
            proptest::prop_assert!((1..=text.lines().count().max(1)).contains(&error.line));
        }
    }
}

#[test]
fn a_letter_may_lie_across_two_reads_of_the_yaml_parser() {
    let long = format!("a{}", "é€".repeat(9000));
    assert_eq!(
        kubectl_eks_common::input::yaml::parse(&long).unwrap()[0].text(),
        Some(&*long)
    );
}

#[test]
fn issuers_of_other_partitions_are_known_as_those_of_eks() {
    for (region, domain) in [
        ("cn-north-1", "amazonaws.com.cn"),
        ("us-iso-east-1", "c2s.ic.gov"),
        ("us-isob-east-1", "sc2s.sgov.gov"),
    ] {
        let issuer = Issuer::parse(&format!("https://oidc.eks.{region}.{domain}/id/ABC")).unwrap();
        assert_eq!(issuer.eks_region(), Some(region));
    }
}
