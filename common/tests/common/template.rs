//! Reading the role out of an eksctl template, and comparing policies by meaning.

use kubectl_eks_common::arn::RoleArn;
use kubectl_eks_common::inventory::RoleDefinition;
use kubectl_eks_common::template::{Placement, Template, Unresolved};
use kubectl_eks_common::trust::is_same_policy;
use lab::{PROD, irsa_template_with_functions};
use serde_json::{Value, json};

fn role_in(template: &Value) -> Result<RoleDefinition, Unresolved> {
    let role = &RoleArn::parse("arn:aws-cn:iam::123456789012:role/web").unwrap();
    Template::parse(&template.to_string()).unwrap().role(Placement {
        stack_name: "stack",
        region: "cn-north-1",
        role,
    })
}

#[test]
fn eksctls_functions_are_worked_out_and_iams_variables_stay() {
    let role = role_in(&irsa_template_with_functions("app/web", PROD)).unwrap();
    assert_eq!(
        role.attached_policies,
        ["arn:aws-cn:iam::123456789012:policy/read-bucket".to_owned()].into()
    );
    let policy: Value = serde_json::from_str(&role.inline_policies["stack-Policy1"]).unwrap();
    let resources = json!(["arn:aws-cn:s3:::invoices/*", "arn:aws:s3:::home/${aws:username}/it's"]);
    assert_eq!(policy["Statement"][0]["Resource"], resources);
}

#[test]
fn any_other_function_is_named_and_never_guessed_at() {
    let unknown = |what: &str| Err(Unresolved(what.to_owned()));
    for (value, description) in [
        (
            json!({"Fn::Sub": "${!aws:userid} in ${AWS::Region}"}),
            Ok("${aws:userid} in cn-north-1"),
        ),
        (
            json!({"Fn::Join": [":", [{"Ref": "AWS::AccountId"}, {"Ref": "Role1"}, 7]]}),
            Ok("123456789012:web:7"),
        ),
        (json!({"Fn::ImportValue": "bucket"}), unknown("Fn::ImportValue")),
        (json!({"Fn::Sub": ["${a}", {"a": "b"}]}), unknown("Fn::Sub")),
        (json!({"Fn::Sub": "${Bucket}"}), unknown("a reference to Bucket")),
        (json!({"Fn::Sub": "${"}), unknown("Fn::Sub")),
        (json!("{{resolve:ssm:name}}"), unknown("a dynamic reference")),
    ] {
        let mut template = irsa_template_with_functions("app/web", PROD);
        template["Resources"]["Role1"]["Properties"]["Description"] = value;
        assert_eq!(
            role_in(&template).map(|role| role.description.unwrap()),
            description.map(String::from)
        );
    }
}

#[test]
fn policies_are_compared_by_meaning() {
    let given = json!({"Statement": [{"Action": ["b", "a"], "Principal": {"AWS": ["123456789012"]}, "Condition": {"Bool": {"k": true}}}]});
    let read_back = json!({"Statement": {"Condition": {"Bool": {"k": "true"}}, "Principal": {"AWS": "arn:aws:iam::123456789012:root"}, "Action": ["a", "b"]}});
    let (given, read_back) = (given.to_string(), format!("{read_back:#}"));
    assert!(is_same_policy(&given, &read_back));
    for (old, new) in [
        ("\"a\"", "\"c\""),
        ("root", "user/root"),
        ("true", "false"),
        ("Action", "NotAction"),
    ] {
        assert!(!is_same_policy(&given, &read_back.replace(old, new)), "{new}");
    }
}
