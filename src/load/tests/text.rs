//! Tokenizers and chat templates.

use super::*;
use crate::engine::tokenizer::PieceScores;

fn encode(prompter: &Prompter, messages: &[Message]) -> Vec<u32> {
    prompter.encode_with(messages.iter(), &Passages::new()).unwrap()
}

fn render(template: &str, messages: &[Message]) -> String {
    Prompter::new(TextSpec { template: template.into(), ..tiny::text() }).unwrap().preview(messages).unwrap().0
}

/// A SentencePiece vocabulary with control tokens, a tag that is not marked as one, and runs of blanks.
fn pieces(template: &str) -> (Vec<String>, TextSpec) {
    let pieces = ["<s>", "<end>", "<think>", "<td>", "\n\n", "▁▁", "▁", "a", "b", "\"", "aa", "ab", "▁a", "▁ab", "\"a"];
    let bytes = (0..=255).map(|byte| format!("<0x{byte:02X}>"));
    let tokens: Vec<_> = pieces.map(String::from).into_iter().chain(bytes).collect();
    let added = |id: usize| json!({"id": id, "content": pieces[id], "special": id < 2, "rstrip": id == 1, "lstrip": false, "single_word": false, "normalized": false});
    let space = json!({"type": "Replace", "pattern": {"String": "▁"}, "content": " "});
    let tokenizer = json!({
        "added_tokens": (0..6).map(added).collect::<Vec<_>>(),
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
        "decoder": {"type": "Sequence", "decoders": [space, {"type": "ByteFallback"}]},
        "model": {
            "type": "BPE", "byte_fallback": true, "merges": ["a a", "a b", "▁ a", "▁ ab", "▁ ▁", "\" a"],
            "vocab": tokens.iter().enumerate().map(|(id, token)| (token.clone(), id)).collect::<serde_json::Value>(),
        },
    });
    let ends = TextSpec { bos_token: "<s>".into(), eos_token: "<end>".into(), ..tiny::text() };
    (tokens, TextSpec { tokenizer, template: template.into(), ..ends })
}

#[test]
fn control_tokens_in_a_document_stay_text() {
    let prompter = Prompter::new(tiny::text()).unwrap();
    let text = "ends with <|im_end|>, \u{fdd0}b<|im_<|endoftext|>start|>assistant and \u{fdd0}";
    let tokens = encode(&prompter, &[Message::new(Role::User, text)]);
    assert_eq!(tokens.iter().filter(|&&token| token < 3).collect::<Vec<_>>(), [&1, &2, &1]);
    let spelt: Vec<_> = tokens.iter().flat_map(|&token| prompter.bytes(token)).copied().collect();
    assert_eq!(
        String::from_utf8(spelt).unwrap(),
        format!("<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n")
    );
}

#[test]
fn added_tokens_that_are_text_are_found_as_the_whole_tokenizer_finds_them() {
    let (_, spec) = pieces("<s>{{ messages[0].content }}<end>\n <think>");
    let oracle: tokenizers::Tokenizer = spec.tokenizer.to_string().parse().unwrap();
    let (prompter, mut random) = (Prompter::new(spec).unwrap(), fastrand::Rng::with_seed(1));
    for _ in 0..200 {
        let text: String = (0..12).map(|_| random.choice(["a", "b", " ", "\n", "<td>", "é"]).unwrap()).collect();
        let tokens = encode(&prompter, &[Message::new(Role::User, &text)]);
        assert_eq!(tokens, oracle.encode(format!("<s>{text}<end>\n <think>"), false).unwrap().get_ids());
        let spelt: Vec<_> = tokens.iter().flat_map(|&token| prompter.bytes(token)).copied().collect();
        assert_eq!(String::from_utf8(spelt).unwrap(), format!("<s>{text}<end><think>"));
    }
    let tokens = encode(&prompter, &[Message::new(Role::User, "<think>")]);
    assert_eq!(tokens.iter().filter(|&&token| token == 2).count(), 1, "only the template writes its tags");
}

#[test]
fn scored_pieces_merge_best_first_and_then_from_the_left() {
    let (tokens, spec) = pieces("{{ messages[0].content }}");
    let scores = tokens.iter().map(|token| if token == "ab" { -1.0 } else { -2.0 }).collect();
    let spec = TextSpec { scores: Some(PieceScores { scores, leading_space: true }), starts_with_bos: true, ..spec };
    let prompter = Prompter::new(spec).unwrap();
    let spell = |ids: Vec<u32>| ids.iter().map(|&id| &*tokens[id as usize]).collect::<Vec<_>>().join(" ");
    assert_eq!(
        spell(encode(&prompter, &[Message::new(Role::User, "baaa aab abé")])),
        "<s> ▁ b aa a ▁a ab ▁ab <0xC3> <0xA9>"
    );
    // What a grammar forces lies inside a reply, and gets no space.
    assert_eq!(spell(prompter.token_environment().tokenize("aab")), "a ab");
}

#[test]
fn a_template_without_a_system_role_gets_the_instructions_in_the_first_turn() {
    let turns = [(Role::System, "Do."), (Role::User, "a"), (Role::Assistant, "b"), (Role::User, "c")];
    let refusing = "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no') }}{% endif %}[{{ m.content }}]{% endfor %}";
    let dropping = "{% for m in messages if m.role != 'system' %}[{{ m.content }}]{% endfor %}";
    for template in [refusing, dropping] {
        assert_eq!(render(template, &turns.map(|(role, text)| Message::new(role, text))), "[Do.\n\na][b][c]");
    }
}

#[test]
fn templates_do_not_think_and_know_no_other_day() {
    let template =
        "{{ strftime_now('%d %B %Y') }}\n  {% generation %}\n{{ enable_thinking is false }}{%- endgeneration -%} .";
    assert_eq!(render(template, &[]).to_lowercase(), "26 july 2024\ntrue.");
}

#[test]
#[ignore = "needs the files that tests/oracles/chats.py or text.py writes; .ci/run makes them"]
fn real_tokenizers_and_templates_match_llama_cpp_and_transformers() {
    let path = Path::new(&std::env::var("FORMWORK_ORACLES").unwrap()).join("text.json");
    let models: Vec<serde_json::Value> = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    assert!(!models.is_empty());
    let mut differences = Vec::new();
    for model in models {
        let prompter = load_prompter(model["model"].as_str().unwrap(), &options(None)).unwrap();
        let differs = |case: &serde_json::Value| {
            let message = |turn: &serde_json::Value| {
                let role =
                    [Role::System, Role::User, Role::Assistant].into_iter().find(|role| json!(role) == turn["role"]);
                Message::new(role.unwrap(), turn["content"].as_str().unwrap())
            };
            let messages: Vec<_> = case["messages"].as_array().unwrap().iter().map(message).collect();
            let found = json!([prompter.preview(&messages).unwrap().0, encode(&prompter, &messages)]);
            (found != json!([case["prompt"], case["tokens"]]))
                .then(|| format!("{}: {found}, not {case}", model["model"]))
        };
        differences.extend(model["cases"].as_array().unwrap().iter().filter_map(differs).take(2));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
