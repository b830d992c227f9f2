//! The real kubectl and a plugin, on the same kubeconfig and environment. Both get in or neither, and as the same user.

use lab::cluster::{ADMIN, NOBODY};
use lab::faults::Fault;
use lab::{World, cluster_arn};
use serde_json::{Value, json};

use crate::connection::{assert_works, healthy};
use crate::run;

const REFUSED: &str = "refused";

struct Case {
    expected: &'static str,
    user: Value,
    /// Put over the cluster's entry.
    cluster: Value,
    /// Around the command: the environment before it, and flags after it.
    around: (String, String),
}

fn case(expected: &'static str, user: Value) -> Case {
    Case {
        expected,
        user,
        cluster: json!({}),
        around: Default::default(),
    }
}

fn route(expected: &'static str, cluster: Value, environment: String) -> Case {
    Case {
        cluster,
        around: (environment, String::new()),
        ..case(expected, json!({"token": ADMIN}))
    }
}

fn flags(expected: &'static str, flags: &str) -> Case {
    Case {
        around: (String::new(), flags.to_owned()),
        ..case(expected, json!({"token": ADMIN}))
    }
}

fn plugin(before: &str, token: &str) -> Value {
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
    json!({"apiVersion": credential["apiVersion"], "interactiveMode": "Never", "command": "sh", "args": ["-c", format!("{before} echo '{credential}'")], "env": [{"name": "EMPTY", "value": ""}]})
}

fn cases(w: &World) -> Vec<Case> {
    let proxy = lab::http::serve_proxy(&w.prod.url);
    let socks = lab::http::serve_socks(&w.prod.url, "me", "p@ss");
    // No proxy listens there.
    let dead = "HTTPS_PROXY=http://127.0.0.1:1";
    let far = json!({"server": "https://prod.invalid", "tls-server-name": "kubernetes"});
    let wrapped = w.run(&format!("base64 -w 64 {}", w.prod.certificate.display())).stdout;
    vec![
        case(ADMIN, json!({"token": ADMIN, "exec": plugin("", NOBODY)})),
        case(NOBODY, json!({"tokenFile": "nobody", "exec": plugin("", ADMIN)})),
        case(NOBODY, json!({"token": ADMIN, "tokenFile": "nobody"})),
        case(
            ADMIN,
            json!({"token": "", "tokenFile": "", "username": "", "client-key": "", "exec": plugin("", ADMIN)}),
        ),
        case(NOBODY, json!({"token": ADMIN, "as": NOBODY})),
        case(ADMIN, json!({"exec": plugin(r"printf '\357\273\277';", ADMIN)})),
        case(
            ADMIN,
            json!({"exec": plugin(&format!("echo 'apiVersion: client.authentication.k8s.io/v1\nkind: ExecCredential\nstatus:\n  token: {ADMIN}'; exit;"), NOBODY)}),
        ),
        route(
            ADMIN,
            json!({"server": "https://127.0.0.1:1", "proxy-url": format!("socks5://me:p%40ss@{socks}")}),
            String::new(),
        ),
        route(
            REFUSED,
            json!({"server": "https://127.0.0.1:1", "proxy-url": format!("socks5://me:wrong@{socks}")}),
            String::new(),
        ),
        case(REFUSED, json!({"tokenFile": "missing"})),
        case(REFUSED, json!({"exec": plugin("exit 1;", ADMIN)})),
        route(
            ADMIN,
            json!({"certificate-authority": "", "certificate-authority-data": wrapped, "tls-server-name": "", "proxy-url": ""}),
            String::new(),
        ),
        route(
            ADMIN,
            json!({"certificate-authority": null, "insecure-skip-tls-verify": true}),
            String::new(),
        ),
        route(REFUSED, json!({"certificate-authority": null}), String::new()),
        route(ADMIN, json!({}), format!("{dead} NO_PROXY=',<local>,*x'")),
        route(
            REFUSED,
            json!({"proxy-url": "http://127.0.0.1:1"}),
            "NO_PROXY=127.0.0.1".to_owned(),
        ),
        route(
            ADMIN,
            json!({"server": "https://127.0.0.1:1", "proxy-url": format!("http://{proxy}")}),
            format!("{dead} NO_PROXY='*'"),
        ),
        route(
            ADMIN,
            far.clone(),
            format!("https_proxy={proxy} NO_PROXY=,other.invalid,"),
        ),
        route(REFUSED, far, dead.to_owned()),
        flags(NOBODY, "--user nobody"),
        flags(REFUSED, "--user missing"),
        flags(ADMIN, "--context= --kubeconfig '' --namespace="),
        Case {
            cluster: json!({"server": "https://127.0.0.1:1"}),
            ..flags(ADMIN, &format!("--cluster {}", cluster_arn("tunnel")))
        },
    ]
}

#[test]
fn a_plugin_gets_in_where_kubectl_does_and_as_the_same_user() {
    let mut w = healthy();
    w.bypass_tap();
    w.file("nobody", format!("{NOBODY}\n"));
    w.eks_cluster("tunnel", &lab::PROD.replace('1', "5"), &w.prod.url);
    let unused = [
        (
            "clusters",
            json!({"name": cluster_arn("tunnel"), "cluster": w.kubeconfig["clusters"][0]["cluster"]}),
        ),
        ("users", json!({"name": "nobody", "user": {"token": NOBODY}})),
        (
            "users",
            json!({"name": "old", "user": {"auth-provider": {"name": "gcp", "config": null}}}),
        ),
        ("users", json!({"name": "empty", "user": null})),
        ("contexts", json!({"name": "half-made", "context": {"namespace": "a"}})),
    ];
    for (list, entry) in unused {
        w.kubeconfig[list].as_array_mut().unwrap().push(entry);
    }

    let clean = w.kubeconfig.clone();
    for Case {
        expected,
        user,
        cluster,
        around: (before, after),
    } in cases(&w)
    {
        w.kubeconfig = clean.clone();
        w.kubeconfig["users"][0]["user"] = user;
        w.kubeconfig["clusters"][0]["cluster"]
            .as_object_mut()
            .unwrap()
            .extend(cluster.as_object().cloned().unwrap());
        let theirs = w.run(&format!(
            "{before} kubectl auth whoami -o jsonpath={{.status.userInfo.username}} {after}"
        ));
        let ours = run(&w, &format!("{before} kubectl irsa restore {after}"));
        let we_are = match ours.status {
            0 => ADMIN,
            _ if ours.stderr.contains(&format!("User \"{NOBODY}\"")) => NOBODY,
            _ => REFUSED,
        };
        let they_are = if theirs.status == 0 { &theirs.stdout } else { REFUSED };
        assert_eq!(
            [they_are, we_are],
            [expected; 2],
            "{theirs}{ours}{}",
            w.kubeconfig["users"][0]
        );
    }
}

#[test]
fn a_few_refusals_of_credentials_that_have_worked_are_waited_out() {
    let w = healthy();
    w.prod.tap.before(|call| {
        let is_refused = call.action == "list serviceaccounts" && (1..4).contains(&call.earlier_alike);
        let page = json!({"kind": "ServiceAccountList", "metadata": {"continue": "more"}, "items": []});
        match call.parameters.get("continue") {
            _ if is_refused => Some(Fault::Refuse(401, "Unauthorized", "Unauthorized".to_owned())),
            Some(_) => Some(Fault::Reply(200, page.to_string().replace("more", ""))),
            None => (call.action == "list serviceaccounts").then(|| Fault::Reply(200, page.to_string())),
        }
    });
    let report = run(&w, "kubectl irsa restore -o json");
    assert_eq!(report.items(&["status"]), ["missing"], "{report}");
}

#[test]
fn an_empty_flag_never_writes() {
    let w = healthy();
    for flag in ["--context=", "--kubeconfig ''", "-n ''"] {
        let refused = run(&w, &format!("kubectl irsa restore --approve {flag}"));
        assert!(
            refused.status == 2 && refused.stderr.contains("is empty") && refused.kube_calls.is_empty(),
            "{refused}"
        );
    }
}

#[test]
fn a_file_that_kubectl_parses_is_read() {
    let w = healthy();
    w.config("iam:\n  serviceAccounts:\n  - metadata: {name: web, namespace: 'app'}\n    roleName: \"app-web\"# why\n    attachPolicy: {\n\t\"Statement\": []\n    }\nnote: |\n  no line end");
    assert_eq!(
        w.run("kubectl patch --local -f cluster.yaml --type merge -p {} -o json")
            .status,
        0
    );
    assert_works(&w, "kubectl irsa restore -f cluster.yaml");

    w.config("tags: [!a, b]\n");
    let refused = run(&w, "kubectl irsa restore -f cluster.yaml");
    assert!(
        refused.status == 2 && refused.stderr.contains("cluster.yaml:4"),
        "{refused}"
    );
}

#[test]
fn a_server_that_asks_for_patience_is_tried_ten_times_and_told_who_calls() {
    let mut w = healthy();
    let (prod, (seen, agents)) = (w.prod, std::sync::mpsc::channel());
    let refusals = std::sync::atomic::AtomicUsize::new(0);
    let gateway = lab::http::serve(move |request| {
        seen.send(request.header("user-agent").to_owned()).unwrap();
        // Without the header, a 5xx is tried only five times.
        if request.path().ends_with("/serviceaccounts")
            && refusals.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < 6
        {
            return lab::http::Reply::Send {
                status: 503,
                headers: "retry-after: 0\r\n".to_owned(),
                body: "{}".into(),
            };
        }
        let (status, body) = prod.send("GET", &request.target, &Value::Null);
        lab::http::Reply::new(status, body.to_string())
    });
    w.prod.tap.before(|_| Some(Fault::Cut));
    w.kubeconfig["clusters"][0]["cluster"]["server"] = json!(gateway);
    assert_works(&w, "kubectl irsa restore");
    assert!(agents.try_iter().all(|agent| agent.starts_with("kubectl-eks-plugins/")));
}
