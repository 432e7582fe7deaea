//! Downloads from a mock hub.
#![cfg(feature = "model")]

use crate::mock_hub::{Fault, Hub, MODEL, OLD_NAME};
use std::fs;
use std::time::{Duration, Instant};

const WEIGHTS: &str = "model.safetensors";
const OFFLINE: (&str, &str) = ("HF_HUB_OFFLINE", "1");

#[test]
fn a_downloaded_model_runs_without_a_connection() {
    let hub = Hub::new();
    for model in [MODEL, "owner/model:q8_0", "owner/model:Q4_0", "owner/model:F16"] {
        let (result, requests) = hub.extract(model, &[OFFLINE]);
        assert!(result.unwrap_err().contains("HF_HUB_OFFLINE") && requests.is_empty());
        let (result, requests) = hub.run(&["models", "pull", model], &[("HF_TOKEN", "secret")]);
        assert_eq!(result, Ok(()));
        for head in requests {
            assert!(head.contains("owner/model/") && head.contains("bearer secret") != hub.is_to_cdn(&head), "{head}");
        }
        assert_eq!(hub.extract(model, &[]), (Ok(()), Vec::new()));
    }
    assert!(hub.pull("owner/model:Q6_K").0.unwrap_err().contains("no Q6_K file, but only m-Q8_0.gguf"));
}

#[test]
fn a_broken_download_is_not_kept_and_the_next_one_succeeds() {
    let faults = [
        (Fault::Altered, "does not match its hash"),
        (Fault::Endless, "does not match its hash"),
        (Fault::Cut, "broke off"),
        (Fault::Stalled, "nothing came for 1 s"),
        (Fault::Silent, "nothing came for 1 s"),
        (Fault::Status(500), "answered 500"),
        (Fault::Status(401), "set HF_TOKEN"),
    ];
    for (file, (fault, cause)) in faults.map(|fault| (WEIGHTS, fault)).into_iter().chain([("config.json", faults[0])]) {
        let hub = Hub::new();
        hub.state.lock().unwrap().fault = Some((file, fault));
        let patience = if cause.starts_with("nothing") { "1" } else { "60" };
        let errors = hub.run(&["models", "pull", MODEL], &[("HF_HUB_DOWNLOAD_TIMEOUT", patience)]).0.unwrap_err();
        assert!(errors.contains(cause) && !hub.cached(file).exists(), "{errors}");
        hub.state.lock().unwrap().fault = None;
        let (result, requests) = hub.pull(MODEL);
        assert_eq!(result, Ok(()));
        assert_eq!(requests.concat().contains("range: bytes="), matches!(fault, Fault::Cut | Fault::Stalled));
        assert_eq!(fs::read(hub.cached(file)).unwrap(), hub.state.lock().unwrap().files[file]);
    }
}

#[test]
fn the_hub_cannot_change_a_model_of_the_catalogue() {
    let errors = Hub::new().pull("smollm2-135m").0.unwrap_err();
    assert!(errors.contains("config.json") && errors.contains("does not match its hash"), "{errors}");
}

#[test]
fn an_unknown_architecture_is_refused_before_its_weights_come() {
    let hub = Hub::new();
    hub.serve("config.json", r#"{"model_type": "mamba"}"#);
    let (result, requests) = hub.pull(MODEL);
    assert!(result.unwrap_err().contains("its architecture is mamba") && !requests.concat().contains(WEIGHTS));

    let architecture = [("general.architecture", "mamba")];
    hub.serve(
        "m-Q8_0.gguf",
        formwork::internals::tiny_gguf(candle_core::quantized::GgmlDType::Q8_0, &architecture).unwrap(),
    );
    hub.state.lock().unwrap().fault = Some(("m-Q8_0.gguf", Fault::Stalled));
    assert!(hub.pull("owner/model:Q8_0").0.unwrap_err().contains("its architecture is mamba"));
}

#[test]
fn remove_deletes_only_what_it_names() {
    let hub = Hub::new();
    let remove = |model: &str| hub.run(&["models", "remove", model], &[]).0;
    for model in [MODEL, "owner/model:Q8_0", "owner/model:Q4_0", "owner/model-2"] {
        hub.pull(model).0.unwrap();
    }
    // Another tool's revision, which shares a file.
    let shared = hub.cached("../other/config.json");
    fs::create_dir(shared.parent().unwrap()).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(hub.cached("config.json").read_link().unwrap(), &shared).unwrap();
    #[cfg(not(unix))]
    fs::copy(hub.cached("config.json"), &shared).unwrap();

    assert!(remove(hub.home.path().to_str().unwrap()).unwrap_err().contains("not a download"));
    assert!(remove("owner/model:F16").unwrap_err().contains("not downloaded"));
    assert!(remove("owner/..").is_err());
    let blobs = ["m-Q8_0.gguf", WEIGHTS].map(|file| hub.cached(file).canonicalize().unwrap());
    remove("owner/model:Q8_0").unwrap();
    assert_eq!(blobs.each_ref().map(|blob| blob.exists()), [false, true]);
    remove(MODEL).unwrap();
    assert!(!blobs[1].exists() && shared.exists());
    for model in ["owner/model:Q4_0", "owner/model-2"] {
        assert_eq!(hub.extract(model, &[]), (Ok(()), Vec::new()));
    }
    remove("owner/model-2").unwrap();
    assert!(!hub.home.path().join("hub/models--owner--model-2").exists());
}

#[test]
fn a_quantisation_is_never_taken_for_another() {
    let hub = Hub::new();
    let remove = |model: &str| hub.run(&["models", "remove", model], &[]).0;
    hub.state.lock().unwrap().fault = Some(("m-fp16.gguf", Fault::Cut));
    hub.pull("owner/model:F16").0.unwrap_err();
    assert!(remove("owner/model:Q8_0").unwrap_err().contains("not downloaded"));

    let bytes = hub.state.lock().unwrap().files["m-Q8_0.gguf"].clone();
    hub.serve("m-UD-Q6_K.gguf", bytes);
    hub.pull("owner/model:UD-Q6_K").0.unwrap();
    assert!(remove("owner/model:Q6_K").unwrap_err().contains("not downloaded"));
    assert!(hub.extract("owner/model:Q6_K", &[]).0.unwrap_err().contains("no Q6_K file"));
    remove("owner/model:UD-Q6_K").unwrap();

    hub.state.lock().unwrap().fault = None;
    assert!(hub.pull("owner/model:F16").1.concat().contains("range: bytes="));
}

#[test]
fn a_renamed_repository_is_followed_and_the_cdns_etag_is_not_taken_for_the_hash() {
    let hub = Hub::new();
    for model in [OLD_NAME, &format!("{OLD_NAME}:Q4_0")] {
        assert_eq!(hub.pull(model).0, Ok(()));
        assert_eq!(hub.extract(model, &[]), (Ok(()), Vec::new()));
    }
}

#[test]
fn the_cache_and_the_token_are_where_pythons_client_has_them() {
    let hub = Hub::new();
    let path = |name: &str| hub.home.path().join(name).display().to_string();
    for (file, token) in
        [(".cache/huggingface/token", "usual\n"), ("xdg/huggingface/token", "xdg\r\n"), ("key", " own\n")]
    {
        fs::create_dir_all(hub.home.path().join(file).parent().unwrap()).unwrap();
        fs::write(path(file), token).unwrap();
    }
    let (xdg, key, other) = (path("xdg"), path("key"), path("other"));
    let cases = [
        (vec![], ".cache/huggingface/hub", Some("usual")),
        (vec![("XDG_CACHE_HOME", &*xdg)], "xdg/huggingface/hub", Some("xdg")),
        (vec![("XDG_CACHE_HOME", &xdg), ("HF_HOME", "~/mine"), ("HF_TOKEN_PATH", &key)], "mine/hub", Some("own")),
        (vec![("HF_HUB_CACHE", &other), ("HF_TOKEN", "pasted\n")], "other", Some("pasted")),
        (vec![("HF_HUB_CACHE", "~/private"), ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")], "private", None),
    ];
    for (settings, cache, token) in cases {
        let output = hub.command(&["models", "pull", MODEL]).env_remove("HF_HOME").envs(settings).output().unwrap();
        assert!(
            output.status.success() && hub.home.path().join(cache).join("models--owner--model").exists(),
            "{output:?}"
        );
        let requests = hub.take_requests();
        assert_eq!(requests[0].lines().find_map(|line| line.strip_prefix("authorization: bearer ")), token);
    }
}

#[test]
fn a_busy_hub_is_waited_for_unless_a_quota_is_spent() {
    let (hub, start) = (Hub::new(), Instant::now());
    let busy = ["429 Busy\r\nratelimit: \"resolvers\";r=0;t=1", "503 Busy\r\nretry-after: 0"];
    hub.state.lock().unwrap().refusals = busy.into();
    assert_eq!(hub.pull(MODEL).0, Ok(()));
    assert!(start.elapsed() >= Duration::from_secs(2));

    hub.state.lock().unwrap().refusals = ["429 Busy\r\nretry-after: 86400"].into();
    let (result, requests) = hub.pull("owner/model:Q8_0");
    assert!(result.unwrap_err().contains("429") && requests.len() == 1);
}

#[test]
fn a_gated_repository_is_refused_in_the_hubs_own_words() {
    let hub = Hub::new();
    let gated = "403 No\r\nx-error-code: GatedRepo\r\nx-error-message: Your request is awaiting a review.";
    hub.state.lock().unwrap().refusals = [gated].into();
    let errors = hub.pull(MODEL).0.unwrap_err();
    assert!(errors.contains("it is gated") && errors.contains("Your request is awaiting a review."), "{errors}");
}

#[test]
fn a_cache_that_another_tool_filled_loads_without_the_hub() {
    let hub = Hub::new();
    hub.state.lock().unwrap().files.remove("generation_config.json");
    hub.pull(MODEL).0.unwrap();
    // Python's `snapshot_download` does not record what a repository lacks.
    fs::remove_dir_all(hub.home.path().join("hub/models--owner--model/.no_exist")).unwrap();
    assert_eq!(hub.extract(MODEL, &[OFFLINE]), (Ok(()), Vec::new()));

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    assert_eq!(hub.extract(MODEL, &[("HF_ENDPOINT", &endpoint), ("HF_HUB_DOWNLOAD_TIMEOUT", "1")]).0, Ok(()));

    fs::remove_file(hub.cached(WEIGHTS)).unwrap();
    assert!(hub.extract(MODEL, &[OFFLINE]).0.unwrap_err().contains("HF_HUB_OFFLINE"));
}

#[test]
fn runs_that_download_at_the_same_time_fetch_each_file_once() {
    let hub = Hub::new();
    let runs = [(); 3].map(|()| hub.command(&["models", "pull", MODEL]).spawn().unwrap());
    assert_eq!(runs.map(|mut run| run.wait().unwrap().success()), [true; 3]);
    let requests = hub.take_requests();
    assert_eq!(requests.iter().filter(|head| head.starts_with("get") && hub.is_to_cdn(head)).count(), 1);
    assert_eq!(fs::read(hub.cached(WEIGHTS)).unwrap(), hub.state.lock().unwrap().files[WEIGHTS]);
}
