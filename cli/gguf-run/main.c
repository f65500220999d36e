#include "cli/gguf-run/commands.h"

static const cli_option text_options[] = {
    {"text", "FILE", "the text; - is standard input"},
    {"context", "N", "the tokens in a chunk (default: 512)", 'c'},
    {"chunks", "N", "use only the first N chunks"},
    {"memory", "SIZE",
     "for the chunks that go through a layer together, such as 4G (default: 1GiB)"},
    {0},
};

static const cli_option score_options[] = {
    {"max-kl", "X", "exit with 1 if the mean KL divergence is higher"},
    {"max-ratio", "X", "exit with 1 if the perplexity is more than X times the reference's"},
    {"html", "OUT", "plot the figures on one self-contained page"},
    {0},
};

static const cli_option prompt_options[] = {
    {"prompt", "TEXT", "the prompt, as it is, with no chat template", 'p'},
    {"tokens", "ID,ID,...", "token ids instead"},
    {0},
};

static const cli_option generate_options[] = {
    {"predict", "N", "add at most N tokens (default: 128)", 'n'},
    {"temp", "T", "sample at this temperature (default: 0, which takes the likeliest token)"},
    {"seed", "S", "the seed of the sampling (default: 0)"},
    {0},
};

static const cli_option trace_options[] = {
    {"out", "FILE.npz", "save the values"},
    {"tolerance", "X", "the relative error that counts as a difference (default: 0.0001)"},
    {"all", NULL, "list every value, also with --out or --against"},
    {"fast", NULL, "round activations to 8 bits, as the other commands do"},
    {0},
};

static const cli_option shared_options[] = {
    {"against", "REF",
     "score and trace: run this model too, and compare; trace also takes an .npz file"},
    {"precise", NULL, "keep activations as floats rather than 8 bits, as trace does; slower"},
    {"force", NULL, "replace an output if it exists; an input is never replaced", 'f'},
    {0},
};

static bool run(cli_app *app)
{
    static const cli_command commands[] = {
        {"score", "MODEL --text FILE", 1, cli_score,
         " text context chunks memory against max-kl max-ratio html precise force "},
        {"generate", "MODEL --prompt TEXT", 1, cli_generate_text,
         " prompt tokens predict temp seed precise "},
        {"trace", "MODEL --prompt TEXT", 1, cli_trace,
         " prompt tokens out against tolerance all fast precise force "},
        {"imatrix", "MODEL OUT --text FILE", 2, cli_imatrix,
         " text context chunks memory precise force "},
        {0},
    };
    return cli_exclusive(app, "fast", "precise") && cli_run_command(app, commands);
}

static const cli_tool tool = {
    .name = "gguf-run",
    .summary = "measure a model on a text, see it write, or find where a port goes wrong",
    .usage = "score MODEL --text FILE [--against REF]\n"
             "generate MODEL --prompt TEXT\n"
             "trace MODEL --prompt TEXT [--out FILE.npz] [--against REF]\n"
             "imatrix MODEL OUT --text FILE",
    .description =
        "MODEL is a GGUF file of any type and layout, folded or plain, or a checkpoint folder. It "
        "is "
        "read a layer at a time, and need not fit in memory.\n"
        "score gives the perplexity as llama-perplexity does, and against a reference the KL "
        "divergence. generate goes on from a prompt. trace lists or saves each layer's values "
        "under "
        "llama.cpp's names, and against a reference names the first that differs. imatrix writes "
        "an "
        "importance matrix for gguf-quantize or llama-quantize.",
    .sections = (const cli_section[]){{"score and imatrix", text_options},
                                      {"score", score_options},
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
            {"gguf-run trace pack.gguf --tokens 1,75,104 --against port.npz",
             "find a port's first wrong value"},
            {"gguf-run imatrix pack.gguf imatrix.gguf --text wiki.txt",
             "prepare a better quantization"},
            {0}},
    .least_operands = 1,
    .most_operands = 3,
    .run = run,
};

int main(int argc, char **argv)
{
    return cli_main(&tool, argc, argv);
}
