#include "firesteel/data/text/chat.h"
#include "tests/text/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const char* const kTurns =
    "{% for m in messages %}<s>{{ m.role[0] }}\n{{ m.content }}</s>\n{% endfor %}"
    "{{ '<s>a\n' if add_generation_prompt }}";

std::string learned_text(const fs::TextSample& sample) {
  Ids learned = sample.labels;
  std::erase(learned, kNo);
  return letters().decode(learned, {.skip_special_tokens = false});
}

std::string refusal(std::string_view lines, const fs::TextOptions& options = {},
                    bool is_encoder = false) {
  return error_of([&] { dataset_of(lines, options, is_encoder); });
}

TEST(TextDataset, MasksThePromptAndLearnsToStop) {
  const fs::TextDataset data = dataset_of(R"({"prompt": "cb", "completion": "ca"}
      {"question": "ca", "answer": "bc", "text": null}
      {"prompt": "c", "completion": ""}
      {"instruction": "c", "input": "b", "output": "a</s>", "source": "web"})");
  EXPECT_EQ(data.options().task, fs::TextTask::causal);
  EXPECT_EQ(data.get(0).input_ids, (Ids{kC, kB, kC, kA, kEnd}));
  EXPECT_EQ(data.get(0).labels, (Ids{kNo, kNo, kC, kA, kEnd}));
  EXPECT_EQ(data.get(1).labels, (Ids{kNo, kAB, kC, kEnd}));  // "ab" spans the boundary.
  EXPECT_EQ(data.get(2).labels, (Ids{kNo, kEnd}));
  EXPECT_EQ(data.get(3).input_ids, (Ids{kC, 31, 31, kB, kA, kEnd}));
  EXPECT_EQ(learned_text(data.get(3)), "a</s>");

  const fs::TextOptions named{
      .task = fs::TextTask::causal, .fields = {.prompt = "q", .completion = "a"}, .separator = "c"};
  const fs::TextSample sample = dataset_of(R"({"q": "a", "a": "b"})", named, true).get(0);
  EXPECT_EQ(sample.input_ids, (Ids{kBegin, kA, kC, kB, kEnd}));
  EXPECT_EQ(sample.labels, (Ids{kNo, kNo, kNo, kB, kEnd}));
}

TEST(TextDataset, PredictsEachTokenOfALongTextOnce) {
  const std::string text = "cdefghijklmnopq";
  for (int64_t length = 2; length < 18; ++length) {
    const fs::TextDataset data =
        dataset_of(R"({"text": " "} {"text": ")" + text + "\"}", {.max_length = length});
    std::string learned;
    for (int64_t i = 0; i < data.size(); ++i) {
      EXPECT_THAT(data.length(i), AllOf(::testing::Ge(2), ::testing::Le(length)));
      learned += learned_text(data.get(i));
    }
    EXPECT_EQ(learned, text.substr(1) + "</s>");
    EXPECT_EQ(data.counts().blank, 1);
    EXPECT_EQ(data.counts().split, length < 16 ? 1 : 0);
  }
}

TEST(TextDataset, LosesNoSampleUnasked) {
  const std::string lines = R"({"prompt": "c", "completion": "c"}
                               {"prompt": "c", "completion": "cccc"}
                               {"prompt": "cccc", "completion": "c"})";
  EXPECT_THAT(refusal(lines, {.max_length = 4}),
              HasSubstr("data.jsonl, line 2: it has 6 tokens, and .max_length is 4"));
  fs::TextOptions options{.max_length = 4, .long_samples = fs::LongSamples::truncate};
  EXPECT_THAT(refusal(lines, options), HasSubstr("line 3: it has nothing to learn in the first 4"));
  options.skip_unlabeled = true;
  const fs::TextDataset cut = dataset_of(lines, options);
  EXPECT_EQ(cut.size(), 2);
  EXPECT_EQ(cut.get(1).labels, (Ids{kNo, kC, kC, kC}));
  EXPECT_EQ(cut.counts().truncated, 1);
  EXPECT_EQ(cut.counts().skipped, 1);
  options = {.max_length = 4, .long_samples = fs::LongSamples::skip};
  EXPECT_EQ(dataset_of(lines, options).counts().skipped, 2);
  options.max_length = 2;
  EXPECT_THAT(refusal(lines, options), HasSubstr("expected at least one sample"));
}

TEST(TextDataset, NamesWhatARecordLacks) {
  EXPECT_THAT(refusal("{\"text\": \"a\"}\n{\"prompt\": \"a\", \"completion\": null}"),
              AllOf(HasSubstr("line 2: expected a record with"), HasSubstr("'completion' (null)")));
  EXPECT_THAT(refusal(R"({"prompt": "a", "completion": 4})"),
              HasSubstr("a string in 'completion'"));
  EXPECT_THAT(refusal(R"({"text": "a"})", {.fields = {.text = "body"}}), HasSubstr("with 'body'"));
  EXPECT_THAT(refusal(R"({"messages": []})"), HasSubstr("needs a chat template"));
  const fs::TextOptions chat{.chat_template = kTurns};
  EXPECT_THAT(refusal(R"({"messages": [{"role": "user"}]})", chat), HasSubstr("in message 1"));
  EXPECT_THAT(refusal(R"({"prompt": "q", "completion": "x"})",
                      {.as_chat = true, .chat_template = "{{ messages[-1].content[0].text }}"}),
              HasSubstr("leaves out the answer 'x'"));
  EXPECT_THAT(refusal(R"({"messages": [{"role": "asistant", "content": "a"}]})", chat),
              HasSubstr("got 'asistant'"));
  EXPECT_THAT(refusal(R"({"messages": [{"role": "user", "content": "a"}]})", chat),
              HasSubstr("no completion or assistant's turn"));
}

TEST(TextDataset, LearnsTheAnswersOfChatsInEachUsualForm) {
  const fs::TextDataset data = dataset_of(
      R"({"prompt": "q", "completion": "x", "system": "y"}
         {"conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "x"},
                            {"from": "human", "value": "q"}, {"from": " Assistant.", "value": "z"}]}
         {"prompt": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "x"}],
          "completion": [{"role": "assistant", "content": "z"}]}
         {"messages": [{"role": "assistant", "content": "w"}, {"role": "user", "content": "q"},
                       {"role": "assistant", "content": "x", "weight": 0},
                       {"role": "assistant", "content": "z"}]})",
      {.as_chat = true, .chat_template = kTurns});
  EXPECT_EQ(letters().decode(data.get(0).input_ids), "s\ny\nu\nq\na\nx\n");
  EXPECT_EQ(learned_text(data.get(0)), "x</s>");
  EXPECT_EQ(learned_text(data.get(1)), "x</s>z</s>");
  EXPECT_EQ(learned_text(data.get(2)), "z</s>");
  EXPECT_EQ(learned_text(data.get(3)), "w</s>z</s>");

  const fs::TextOptions endless{
      .as_chat = true, .chat_template = "{% for m in messages %}{{ m.content }}{% endfor %}"};
  EXPECT_EQ(learned_text(dataset_of(R"({"prompt": "q", "completion": "x"})", endless).get(0)),
            "x</s>");
  EXPECT_EQ(fs::apply_chat_template(letters(), {fs::Dict{{"role", "user"}, {"content", "q"}}},
                                    {.add_generation_prompt = true, .chat_template = kTurns}),
            "<s>u\nq</s>\n<s>a\n");
  EXPECT_EQ(
      fs::apply_chat_template(letters(), {}, {.chat_template = "{{ cls_token }}{{ pad_token }}"}),
      "<s><pad>");
}

TEST(TextDataset, NumbersClassesAlikeInTrainingAndValidation) {
  const fs::TextDataset train =
      dataset_of(R"({"text": "a", "label": "yes"} {"text": "b", "label": "no"})", {}, true);
  EXPECT_THAT(train.options().classes, ElementsAre("no", "yes"));
  EXPECT_EQ(train.get(0).input_ids, (Ids{kBegin, kA, kEnd}));
  const fs::TextDataset valid = dataset_of(R"({"text": "c", "label": "yes"})", train.options());
  EXPECT_EQ(valid.get(0).labels, Ids{1});
  EXPECT_EQ(valid.num_classes(), 2);
  EXPECT_THAT(refusal(R"({"text": "c", "label": "maybe"})", train.options()),
              HasSubstr("line 1: expected as its label one of the classes 'no', 'yes'"));

  EXPECT_THAT(refusal(R"({"text": "a", "label": "no"} {"text": "a", "label": "No "})"),
              HasSubstr("'no' as before"));

  const fs::TextDataset numbered = dataset_of(
      R"({"text": "a", "label": "10"} {"text": "a", "label": 2.0} {"text": "a", "label": true})");
  EXPECT_EQ(numbered.num_classes(), 11);
  EXPECT_EQ(numbered.get(1).labels, Ids{2});
  const char* const negative = R"({"text": "a", "label": -1} {"text": "a", "label": 1})";
  EXPECT_THAT(refusal(negative), HasSubstr("from 0 on"));
  EXPECT_EQ(dataset_of(negative, {.classes = {"1", "-1"}}).get(0).labels, Ids{1});
  EXPECT_THAT(refusal(R"({"text": "a", "label": null})"), HasSubstr("its label is empty"));
  EXPECT_THAT(refusal(R"({"text": "a", "label": [0, 1]})"), HasSubstr("a name or a number"));

  const fs::TextDataset scores =
      dataset_of(R"({"text": "a", "label": 1} {"text": "a", "label": 0.5})");
  EXPECT_EQ(scores.options().task, fs::TextTask::regression);
  EXPECT_EQ(scores.get(1).value, 0.5);
}

TEST(TextDataset, KeepsTheSpecialTokensOfACutSourceAndTarget) {
  const char* const line = R"({"source": "ccccc", "target": "bbbbb"})";
  EXPECT_THAT(refusal(line, {.max_target_length = 4}, true), HasSubstr("its target has 7 tokens"));
  const fs::TextOptions options{
      .max_length = 5, .max_target_length = 4, .long_samples = fs::LongSamples::truncate};
  const fs::TextDataset data = dataset_of(line, options, true);
  EXPECT_EQ(data.options().task, fs::TextTask::seq2seq);
  EXPECT_EQ(data.get(0).input_ids, (Ids{kBegin, kC, kC, kC, kEnd}));
  EXPECT_EQ(data.get(0).labels, (Ids{kBegin, kB, kB, kEnd}));
}

}  // namespace
