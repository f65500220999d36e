/* gguf-quantize: its operands and options. conversion.c does the work. */
#include "cli/gguf-quantize/options.h"
#include "cli/jobs/writing.h"
#include "core/io/stores.h"
#include "core/system/system.h"
#include "quant/codec/codec.h"

#include <string.h>
#include <strings.h>

static const cli_option loss_options[] = {
    {FLAG_LOSSY, "lossy", NULL, "let inexact weights into a low-bit type"},
    {FLAG_METHOD, "method", "best|absmax|four-level|absmean",
     "how --lossy fits a group: least squares (the default), the reference rounding, least "
     "squares with level +2 and signed scales, or BitNet's rounding of master weights",
     .meanings =
         (const int[]){TK_METHOD_BEST, TK_METHOD_ABSMAX, TK_METHOD_FOUR_LEVEL, TK_METHOD_ABSMEAN}},
    {FLAG_IMATRIX, "imatrix", "FILE",
     "weight the fit by an importance matrix, from gguf-run or llama-imatrix; one from gguf-run "
     "sensitivity also chooses the types for a size, and saves --calibrate its measurement"},
    {0},
};

static const cli_option tensor_options[] = {
    {FLAG_PROJECTOR, "projector", NULL, "of a checkpoint, write the vision tower, for --mmproj"},
    {FLAG_PURE, "pure", NULL, "give every matrix TYPE, the embedding and the output head too"},
    {FLAG_LEAVE_OUTPUT_TENSOR, "leave-output-tensor", NULL, "copy output.weight as it is"},
    {FLAG_OUTPUT_TENSOR_TYPE, "output-tensor-type", "TYPE", "the type of output.weight"},
    {FLAG_TOKEN_EMBEDDING_TYPE, "token-embedding-type", "TYPE", "the type of token_embd.weight"},
    {FLAG_TENSOR_TYPE, "tensor-type", "REGEX=TYPE",
     "the type of the matching tensors; may be repeated"},
    {FLAG_TENSOR_TYPE_FILE, "tensor-type-file", "FILE", "read such rules from FILE"},
    {FLAG_SAVE_TYPES, "save-types", "FILE",
     "write the result's types as such rules, also in a dry run"},
    {FLAG_ALLOW_REQUANTIZE, "allow-requantize", NULL,
     "do not warn of rounding weights that were quantized before"},
    {0},
};

static const cli_option key_options[] = {
    {FLAG_METADATA, "metadata", "FILE",
     "set the name, the licence and the like from JSON, as convert_hf_to_gguf.py does"},
    {FLAG_OVERRIDE_KV, "override-kv", "KEY=TYPE:VALUE",
     "set a key; TYPE is int, float, bool, str or any of gguf-edit's; may be repeated"},
    {0},
};

static const cli_option basis_options[] = {
    {FLAG_UNFOLD, "unfold", NULL, "take the rotation out, in the same pass"},
    {FLAG_FOLD, "fold", NULL, "put a rotation in, in the same pass"},
    {0},
};

static bool is_copy(const char *word)
{
    return strcasecmp(word, "COPY") == 0;
}

bool cli_read_type(cli_app *app, const char *word, tk_quantize_options *options)
{
    const tk_mix *mix = cli_find_mix(word);
    if (mix) {
        options->mix = tk_large_mix_name(word) ? tk_large_mix_name(word) : mix->name;
        options->type = mix->type;
    }
    if (!mix && !is_copy(word) && !cli_parse_type(app, word, &options->type))
        return false;
    return !tk_type_has_codebook(options->type) || cli_has(app, FLAG_PURE) ||
           TK_FAIL(app->report, "usage.type", tk_nowhere(),
                   "As TYPE, %s is a mix whose rules only llama-quantize has." TK_CURE
                   "%s with --calibrate, which chooses such types by measurement; or --pure, to "
                   "give every matrix %s.",
                   word, cli_has(app, FLAG_LADDER) ? "Name a number of bits," : "Give --bits",
                   tk_type_name(options->type));
}

/* As in llama-quantize, OUT may be left out, and a thread count may follow TYPE. */
static bool read_operands(cli_app *app, cli_conversion *r)
{
    uint64_t number;
    const char *second = app->operands[1];
    bool is_type = is_copy(second) || cli_find_mix(second) ||
                   tk_type_from_name(second) != TK_UNKNOWN || cli_parse_uint(second, &number);
    bool omits_output = app->operand_count == 2 || (app->operand_count == 3 && is_type &&
                                                    cli_parse_uint(app->operands[2], &number));
    bool has_goal =
        cli_has(app, FLAG_FOR) || cli_has(app, FLAG_MAX_SIZE) || cli_has(app, FLAG_BITS);
    r->has_type = !cli_has(app, FLAG_LADDER) && (app->operand_count > 2 || is_type || !has_goal);
    r->output = second;
    if (cli_has(app, FLAG_LADDER) && app->operand_count > 2)
        return cli_misuse(app, "--ladder names the types. Give only IN and a folder before it.");
    if (!r->has_type)
        return true;
    if (omits_output && !is_type && strpbrk(second, "./"))
        return cli_misuse(
            app,
            "The type is missing. Give it after OUT, or give --for RUNTIME or --max-size SIZE.");

    size_t at = omits_output ? 1 : 2;
    if (!cli_read_type(app, app->operands[at], &r->options))
        return false;
    if (at + 1 < app->operand_count) {
        if (!cli_parse_uint(app->operands[at + 1], &number) || number > UINT16_MAX)
            return cli_misuse(app, "'%s' after the type is no number of threads.",
                              app->operands[at + 1]);
        app->work.threads = (unsigned)number;
    }
    /* Nothing is written among downloads, so the output of a model from there goes here. */
    const char *input = app->operands[0],
               *folder = omits_output ? tk_path_folder(&app->arena, input, app->report) : NULL;
    if (folder && tk_is_in_store(folder, app->report))
        input = "";
    if (omits_output)
        r->output = tk_arena_format(&app->arena, app->report, "%.*sggml-model-%s.gguf",
                                    (int)(tk_path_name(input) - input), input,
                                    tk_quantize_name(&r->options));
    return r->output != NULL;
}

/* Without --fold, its options are refused, except that --calibrate self also uses --seed. */
static bool forbid_fold_options(cli_app *app)
{
    for (const cli_option *o = cli_fold_options; o->name; o++)
        if (!(cli_calibrates_on_self(app) && o->flag == FLAG_SEED) &&
            !cli_forbid(app, CLI_FLAGS(o->flag), "a run without --fold"))
            return false;
    return true;
}

static bool read_options(cli_app *app, tk_quantize_options *options)
{
    int method = TK_METHOD_BEST;
    if (!cli_choice(app, FLAG_METHOD, &method))
        return false;
    if (method == TK_METHOD_ABSMEAN &&
        (!tk_type_is_low_bit(options->type) || options->type == TK_Q1_0))
        return cli_misuse(app,
                          "--method absmean makes ternary weights. Choose a type such as Q2_0, and "
                          "convert the result further if need be.");
    if (!cli_requires(app, FLAG_METHOD, FLAG_LOSSY))
        return false;
    options->method = cli_has(app, FLAG_LOSSY) ? (tk_method)method : TK_METHOD_EXACT;
    options->pure = cli_has(app, FLAG_PURE);
    options->leave_output = cli_has(app, FLAG_LEAVE_OUTPUT_TENSOR);
    options->allow_requantize = cli_has(app, FLAG_ALLOW_REQUANTIZE);
    return cli_exclusive(app, FLAG_FOLD, FLAG_UNFOLD) &&
           (cli_has(app, FLAG_FOLD) || forbid_fold_options(app)) &&
           cli_type(app, FLAG_OUTPUT_TENSOR_TYPE, &options->output_type) &&
           cli_type(app, FLAG_TOKEN_EMBEDDING_TYPE, &options->embedding_type) &&
           cli_read_type_rules(app, options);
}

static bool run(cli_app *app)
{
    cli_conversion c = {.options.imatrix = cli_value(app, FLAG_IMATRIX)};
    cli_source source = {0};
    bool ok = read_operands(app, &c) && read_options(app, &c.options) &&
              cli_read_calibration(app, c.options.method, &source) &&
              cli_read_goal(app, c.output, c.has_type, &c.goal) &&
              (cli_has(app, FLAG_LADDER) ? cli_make_release(app, &source, &c)
                                         : cli_convert_one(app, &source, &c));
    cli_close_source(app, &source);
    return ok;
}

const cli_tool cli_this_tool = {
    .name = "gguf-quantize",
    .summary = "convert a GGUF model or a checkpoint to another type, or for a runtime",
    .usage = "IN OUT TYPE\nIN OUT --for RUNTIME\nIN OUT --max-size SIZE | --bits N [--calibrate "
             "FILE]\nIN FOLDER --ladder LIST\nIN [OUT] TYPE [THREADS]",
    .description =
        "TYPE is a low-bit type (PQ2_0, PTQ1_0, Q2_0, TQ1_0, TQ2_0, Q1_0), one of llama.cpp's "
        "mixes (Q2_K, Q2_K_S, Q3_K_S, Q3_K_M, Q3_K_L, IQ4_XS, IQ4_NL, Q4_K_S, Q4_K_M, Q5_0, Q5_1, "
        "Q5_K_S, Q5_K_M, Q6_K), Q8_0, Q4_0, F16, BF16, F32, a file-type number, or COPY. With "
        "--pure it may be IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS or IQ3_S. Without OUT, it writes "
        "ggml-model-TYPE.gguf beside IN.\n"
        "A conversion to a low-bit type is exact, or is refused, unless you give --lossy. "
        "--calibrate and --distill make a rounded model more faithful. They take minutes to "
        "hours, which --dry-run estimates, and an interrupted run resumes. For a size, the model "
        "must first be measured, in a dry run too.",
    .sections = (const cli_section[]){{"For a runtime", cli_goal_options},
                                      {"For a size", cli_size_options},
                                      {"Inexact weights", loss_options},
                                      {"Calibration", cli_calibration_options},
                                      {"Distillation", cli_distill_options},
                                      {"Choosing tensors", tensor_options},
                                      {"Adapters", cli_lora_options},
                                      {"Keys", key_options},
                                      {"Rotation", basis_options},
                                      {"With --fold", cli_fold_options},
                                      {"Output", cli_output_options},
                                      {"Splitting", cli_split_options},
                                      {"Shards", cli_shard_options},
                                      {0}},
    .examples =
        (const cli_example[]){
            {"gguf-quantize pack.gguf out.gguf --for ollama",
             "all that it takes to run there; or llama.cpp, lm-studio and others"},
            {"gguf-quantize pack.gguf out.gguf PQ2_0", "requantize to group 128, exactly"},
            {"gguf-quantize folder/ out.gguf Q4_K_M",
             "from Hugging Face or MLX; add --lora ADAPTER to merge a fine-tune"},
            {"gguf-quantize folder/ out.gguf --max-size 900M --calibrate self",
             "the best file of that size"},
            {"gguf-quantize folder/ release/ --ladder Q8_0,Q4_K_M,3.5 --calibrate self",
             "a whole release, with its card"},
            {"gguf-quantize folder/ out.gguf Q2_0 --lossy --fold --distill 512K",
             "make an ordinary model ternary"},
            {0}},
    .least_operands = 2,
    .most_operands = 4,
    .run = run,
};
