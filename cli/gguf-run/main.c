/* gguf-run: its options, and which subcommand takes which. */
#include "cli/gguf-run/commands.h"

static const cli_option text_options[] = {
    {FLAG_TEXT, "text", "FILE", "the text; - is standard input"},
    {FLAG_CONTEXT, "context", "N", "the tokens in a chunk (default: 512)", 'c'},
    {FLAG_CHUNKS, "chunks", "N", "use only the first N chunks"},
    {FLAG_MEMORY, "memory", "SIZE",
     "for the chunks that go through a layer together (default: 1GiB), or that the model writes "
     "at once (default: 1.5GiB), such as 4G"},
    {0},
};

static const cli_option score_options[] = {
    {FLAG_CHOICES, "choices", "FILE",
     "instead of a text, answer multiple-choice questions in JSON Lines, each with a question, its "
     "choices and the answer"},
    {FLAG_MAX_KL, "max-kl", "X", "exit with 1 if the mean KL divergence is higher"},
    {FLAG_MAX_RATIO, "max-ratio", "X",
     "exit with 1 if the perplexity is more than X times the reference's"},
    {FLAG_HTML, "html", "OUT", "plot the figures on one self-contained page"},
    {0},
};

static const cli_option prompt_options[] = {
    {FLAG_PROMPT, "prompt", "TEXT", "the prompt, as it is, with no chat template", 'p'},
    {FLAG_TOKENS, "tokens", "ID,ID,...", "token ids instead"},
    {0},
};

static const cli_option chat_options[] = {
    {FLAG_CHAT, "chat", "TEXT", "a user's message, which goes through the model's chat template"},
    {FLAG_MESSAGES, "messages", "FILE",
     "a conversation in JSON: a list of messages, or an object with messages, tools and other "
     "variables; - is standard input"},
    {0},
};

static const cli_option generate_options[] = {
    {FLAG_PREDICT, "predict", "N", "add at most N tokens (default: 128, and 1024 in a chat)", 'n'},
    {FLAG_TEMP, "temp", "T",
     "sample at this temperature (default: 0, which takes the likeliest token)"},
    {FLAG_SEED, "seed", "S", "the seed of the sampling (default: 0)"},
    {FLAG_SAVE_TEXT, "save-text", "OUT",
     "with no prompt, write chats, plain text and code as --calibrate self does, and save them as "
     "JSON Lines; takes --chunks (default: 32) and --context"},
    {0},
};

static const cli_option trace_options[] = {
    {FLAG_OUT, "out", "FILE.npz", "save the values"},
    {FLAG_TOLERANCE, "tolerance", "X",
     "the relative error that counts as a difference (default: 0.0001)"},
    {FLAG_ALL, "all", NULL, "list every value, also with --out or --against"},
    {FLAG_FAST, "fast", NULL, "round activations to 8 bits, as the other commands do"},
    {0},
};

static const cli_option shared_options[] = {
    {FLAG_AGAINST, "against", "REF",
     "score and trace: run this model too, and compare; trace also takes an .npz file"},
    {FLAG_LORA, "lora", "ADAPTER[:SCALE]",
     "add a LoRA adapter to MODEL, as gguf-quantize would merge it; may be repeated"},
    {FLAG_PRECISE, "precise", NULL,
     "keep activations as floats rather than 8 bits, as trace does; slower"},
    {FLAG_FORCE, "force", NULL, "replace an output if it exists; an input is never replaced", 'f'},
    {0},
};

static const cli_command commands[] = {
    {"score", "MODEL... --text FILE", 1, cli_score,
     CLI_FLAGS(FLAG_TEXT, FLAG_CONTEXT, FLAG_CHUNKS, FLAG_MEMORY, FLAG_AGAINST, FLAG_MAX_KL,
               FLAG_MAX_RATIO, FLAG_CHOICES, FLAG_HTML, FLAG_PRECISE, FLAG_LORA, FLAG_FORCE),
     true},
    {"prompt", "MODEL --messages FILE", 1, cli_prompt,
     CLI_FLAGS(FLAG_CHAT, FLAG_MESSAGES, FLAG_LORA)},
    {"generate", "MODEL --prompt TEXT", 1, cli_generate_text,
     CLI_FLAGS(FLAG_PROMPT, FLAG_TOKENS, FLAG_CHAT, FLAG_MESSAGES, FLAG_PREDICT, FLAG_TEMP,
               FLAG_SEED, FLAG_PRECISE, FLAG_LORA, FLAG_SAVE_TEXT, FLAG_CHUNKS, FLAG_CONTEXT,
               FLAG_MEMORY, FLAG_FORCE)},
    {"trace", "MODEL --prompt TEXT", 1, cli_trace,
     CLI_FLAGS(FLAG_PROMPT, FLAG_TOKENS, FLAG_CHAT, FLAG_MESSAGES, FLAG_OUT, FLAG_AGAINST,
               FLAG_TOLERANCE, FLAG_ALL, FLAG_FAST, FLAG_PRECISE, FLAG_LORA, FLAG_FORCE)},
    {"imatrix", "MODEL OUT --text FILE", 2, cli_imatrix,
     CLI_FLAGS(FLAG_TEXT, FLAG_CONTEXT, FLAG_CHUNKS, FLAG_MEMORY, FLAG_PRECISE, FLAG_LORA,
               FLAG_FORCE)},
    {"sensitivity", "MODEL OUT [--text FILE]", 2, cli_sensitivity,
     CLI_FLAGS(FLAG_TEXT, FLAG_CONTEXT, FLAG_CHUNKS, FLAG_MEMORY, FLAG_SEED, FLAG_PRECISE,
               FLAG_LORA, FLAG_FORCE)},
    {0},
};

static bool run(cli_app *app)
{
    return cli_exclusive(app, FLAG_FAST, FLAG_PRECISE) && cli_run_command(app, commands);
}

const cli_tool cli_this_tool = {
    .name = "gguf-run",
    .summary = "measure a model on a text, see it write, or find where a port goes wrong",
    .usage = "score MODEL... --text FILE | --choices FILE [--against REF]\n"
             "prompt MODEL --messages FILE\n"
             "generate MODEL --prompt TEXT | --chat TEXT | --save-text OUT\n"
             "trace MODEL --prompt TEXT [--out FILE.npz] [--against REF]\n"
             "imatrix MODEL OUT --text FILE\n"
             "sensitivity MODEL OUT [--text FILE]",
    .description =
        "MODEL is a GGUF file of any type and layout, folded or plain, or a checkpoint folder. It "
        "is read a layer at a time, and need not fit in memory.\n"
        "score gives the perplexity as llama-perplexity does, and against a reference the KL "
        "divergence; of several models, it also says which really differ. prompt prints a "
        "conversation as the chat template renders it. generate goes "
        "on from a prompt, or answers a chat. trace lists or saves each layer's values "
        "under llama.cpp's names, and against a reference names the first that differs. imatrix "
        "writes an importance matrix for gguf-quantize or llama-quantize. sensitivity writes one "
        "that also has what each type would cost each tensor, so that gguf-quantize can choose "
        "types for a size; without --text, the model writes 32 chunks from --seed.",
    .sections = (const cli_section[]){{"score, imatrix and sensitivity", text_options},
                                      {"score", score_options},
                                      {"prompt, generate and trace", chat_options},
                                      {"generate and trace", prompt_options},
                                      {"generate", generate_options},
                                      {"trace", trace_options},
                                      {"Several commands", shared_options},
                                      {0}},
    .examples =
        (const cli_example[]){
            {"gguf-run score small.gguf --text wiki.txt --against model-F16.gguf --max-kl 0.1",
             "judge a conversion"},
            {"gguf-run generate pack.gguf --prompt 'The capital of France is'",
             "see that it talks sense"},
            {"gguf-run generate model.gguf --chat 'What is the capital of France?'",
             "see that it answers, and stops"},
            {"gguf-run prompt model.gguf --messages chat.json",
             "see what the model is really given"},
            {"gguf-run trace pack.gguf --tokens 1,75,104 --against port.npz",
             "find a port's first wrong value"},
            {"gguf-run imatrix pack.gguf imatrix.gguf --text wiki.txt",
             "prepare a better quantization"},
            {"gguf-run sensitivity model/ sensitivity.gguf --text wiki.txt",
             "measure once, to quantize to many sizes"},
            {0}},
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
