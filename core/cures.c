#include "core/cures.h"

const tk_cure_info tk_cures[TK_CURE_COUNT] = {
    [TK_CURE_REPLACE] =
        {"Choose another name, or {give --force to replace it~allow it to be replaced}."},
    [TK_CURE_NAME_ID42] =
        {"Say which it has: {--id42 q2_0~Q2_0} (mainline, group 64), {--id42 legacy~Q2_0_LEGACY} "
         "(Prism, group 128) or {--id42 oxibonsai~Q2_0_OXI} (group 128, scale last)."},
    [TK_CURE_DROP_ID42] = {"{Leave out --id42~Let the evidence decide}."},
    [TK_CURE_MERGE] = {"Use the shards as they came, or {make one file of them with gguf-edit "
                       "FIRST-SHARD OUT --merge~merge them}."},
    [TK_CURE_RESTORE_ROTATION] =
        {"Restore the keys from a good copy{ with gguf-edit --hadamard-from}.", TK_NOT_FOR_EDITS},
    [TK_CURE_VERSION_1] = {"Use version 1."},
    [TK_CURE_RETYPE] = {"Store it as that{ with gguf-edit}."},
    [TK_CURE_CORRECT_KEYS] = {"Correct those keys{ with gguf-edit}."},
    [TK_CURE_TEST_OR_SET] = {"Test the file {with gguf-verify --run~by running it}, or set it."},
    [TK_CURE_TEST_OR_LIST] = {"Test the file {with gguf-verify --run~by running it}, or list it."},
    [TK_CURE_REGRAFT_MTP] =
        {"Drop the block{ with gguf-edit} and graft it back, which leaves it plain."},
    [TK_CURE_CORRECT_KEY] = {"Correct it{ with gguf-edit}."},
    [TK_CURE_OTHER_TEXT] = {"Give another text, or token ids{ with --tokens}."},
    [TK_CURE_NO_TEXT] = {"Leave out the text, or give token ids{ with --tokens}."},
    [TK_CURE_GIVE_TOKENS] = {"Give token ids{ with --tokens~ instead}."},
    [TK_CURE_DROP_OR_FORK] =
        {"Drop it{ with gguf-edit --drop}, or use the fork that wrote the file."},
    [TK_CURE_KEY_OR_EDITION] =
        {"If a key was changed, correct it{ with gguf-edit}; else get another edition."},
    [TK_CURE_GRAFT_OR_DOWNLOAD] =
        {"Graft it from another edition{ with gguf-edit}, or download the model again.",
         TK_NOT_FOR_EDITS},
    [TK_CURE_COUNT_OR_DOWNLOAD] = {"If blocks were added or dropped on purpose, correct the key; "
                                   "else download the model again.",
                                   TK_NOT_FOR_EDITS},
    [TK_CURE_DOWNLOAD] = {"Download it again, or get another edition.", TK_NOT_FOR_EDITS},
    [TK_CURE_RESTORE_KEY] =
        {"Set it{ with gguf-edit} to what the original model has, or get another edition."},
    [TK_CURE_SET_AGAIN] = {"Set it again{ with gguf-edit}."},
    [TK_CURE_SET_ONCE] = {"Remove it{ with gguf-edit}, and set it once."},
    [TK_CURE_REMOVE_KEY] = {"Remove it{ with gguf-edit}."},
    [TK_CURE_DROP_OR_EDITION] =
        {"Drop the tensor{ with gguf-edit}, or get another edition of the model."},
    [TK_CURE_OWN_DIGESTS] = {"Compare it only with digests that {gguf-hash~ternkit} made."},
    [TK_CURE_HASH_BYTES] =
        {"Use {--sha256 or --xxh64~SHA-256 or XXH64}, which hash the bytes as they are."},
    [TK_CURE_CHECK_FILE_SUM] =
        {"Check {it with gguf-verify FILE --sha256~the whole file against} $."},
    [TK_CURE_MANIFEST_LINES] =
        {"Use lines {that gguf-hash printed~of KIND DIGEST FILE}, and start any other with #."},
    [TK_CURE_MAKE_MANIFEST] =
        {"Make one {with gguf-hash FILE > MANIFEST~from the model's digests}."},
    [TK_CURE_GRAFT_MISSING] =
        {"Convert the file again, or {copy the tensor with gguf-edit --graft~graft the tensor}."},
    [TK_CURE_SAME_MODEL] =
        {"Check that both files are the same model{; gguf-diff lists what each lacks}."},
    [TK_CURE_WIDER_TYPE] = {"Choose a wider type, or accept it with a larger {--}tolerance."},
    [TK_CURE_VERIFY_BOTH] =
        {"Check each{ with gguf-verify}, and convert or download the faulty one again."},
    [TK_CURE_VERIFY_IT] = {"Check {it with gguf-verify~its weights}."},
    [TK_CURE_COMPARE_WITH_SOURCE] = {"That is high, unless the model is tiny or knows no English. "
                                     "Compare it with its source{, using --against}."},
    [TK_CURE_SIGNS_OR_WEIGHTS] =
        {"Its signs or its block size may be wrong, or its weights ruined. Restore the keys from a "
         "good copy{ with gguf-edit --hadamard-from}, or get another file."},
    [TK_CURE_WEIGHTS_OR_KEYS] =
        {"Its weights may be ruined or untrained, or folded with the rotation keys lost. Restore "
         "those from a good copy{ with gguf-edit --hadamard-from}, or get another file."},
    [TK_CURE_REPAIR_ROTATION] =
        {"Repairing its rotation keys brings that down to $, so make that change."},
    [TK_CURE_JSON_LIST] =
        {"Give a JSON list{, as from gguf-inspect FILE --key $ --json | jq .value~.}"},
    [TK_CURE_EMPTY_STRING] =
        {"Check what wrote it; for an empty string, {use --set~assign} $=string:"},
    [TK_CURE_SET_INSTEAD] = {"{Change it with --set~Assign to it instead}."},
    [TK_CURE_NOT_TERNARY] =
        {"Choose Q8_0; or {--fold --like PACK~a fold like the pack}, if it was unfolded; or "
         "{--lossy~a lossy method}, to accept a much worse model."},
    [TK_CURE_MEASURE_LOSS] =
        {"Measure it {with gguf-verify OUT --against IN --run~by running it beside the input}."},
    [TK_CURE_UNFOLD_FOR_OLD] = {"Use a newer one, or unfold it for them{, as --for RUNTIME does}."},
    [TK_CURE_TEST_RESULT] = {"Test the result {with gguf-verify --run~by running it}."},
    [TK_CURE_EXCLUDE] = {"Leave the tensor out{ with --exclude}."},
    [TK_CURE_EXPORT_TYPE] = {"Choose F32, F16 or BF16, or {--}levels."},
    [TK_CURE_LEVELS_OR_UNFOLD] =
        {"{Give --levels or --unfold~Ask for levels or for unfolding}, not both."},
    [TK_CURE_EXCLUDE_OR_DECODE] =
        {"Leave it out{ with --exclude}, or turn the model into F16 with llama-quantize first."},
    [TK_CURE_PACK_FIRST] =
        {"{Leave out --levels~Export floats}, or pack the model{ with gguf-quantize} first."},
    [TK_CURE_ONLY_CONVERT] = {"To change only its type, {use gguf-quantize without "
                              "--unfold~convert it without unfolding}."},
    [TK_CURE_FOLD_AFRESH] = {"Fold {without --like~it with new signs}."},
    [TK_CURE_NAME_FOLDED] = {"{Give --like~Name} a folded pack."},
    [TK_CURE_SMALLER_BLOCK] = {"Choose a smaller {--}block, or exclude less."},
    [TK_CURE_NAME_GRAFTS] = {"To replace some, name them{ with --only}."},
    [TK_CURE_GRAFT_TYPE] = {"{--type~The graft's type} chooses how to store them."},
    [TK_CURE_TAKE_TEMPLATE_OUT] =
        {"Take the template out first: jq -je '.chat_template | strings' FILE > chat.jinja"},
    [TK_CURE_FIND_TEMPLATE] =
        {"This one holds no template: look for chat_template.jinja beside it."},
    [TK_CURE_GROUP_OR_Q8_0] = {"Choose a type with a smaller group, or {give --lossy~a lossy "
                               "method}, which stores such tensors as Q8_0."},
    [TK_CURE_SEE_NAMES] = {"See {gguf-inspect --tensors~the table of tensors} for the names."},
    [TK_CURE_START_FROM_F16] =
        {"Start from the F16 edition if there is one{; --allow-requantize accepts this}."},
    [TK_CURE_NO_HEAD] =
        {"So {--output-tensor-type~a type for it} does nothing. Where the embedding is also the "
         "head, {use --token-embedding-type~give that a type}."},
    [TK_CURE_NO_EMBEDDING] =
        {"So {--token-embedding-type~a type for it} does nothing. Leave it out."},
    [TK_CURE_DAMAGED] = {"The file is damaged: download it again."},
    [TK_CURE_TWO_BITS_OR_LOSS] =
        {"Choose PQ2_0 or Q2_0, or accept a loss with {--lossy~a lossy method}."},
    [TK_CURE_TERNARY_OR_LOSS] =
        {"Choose a ternary type, or accept a loss with {--lossy~a lossy method}."},
    [TK_CURE_GROUP_OR_LOSS] =
        {"Choose a type with a smaller group, or accept a loss with {--lossy~a lossy method}."},
    [TK_CURE_WIDE_OR_LOSS] =
        {"Choose F16 or Q8_0, or accept the loss with {--lossy~a lossy method}."},
    [TK_CURE_LIST_LAYOUTS] = {"{gguf-repack --list~The manual} shows them."},
    [TK_CURE_TYPE_WITH_LAYOUT] =
        {"Convert it first to a type that {gguf-repack --list shows~has a layout}."},
    [TK_CURE_UNDO_REPACK] = {"{--layout plain~The plain layout} undoes the repacking."},
    [TK_CURE_LEGACY_FIRST] = {"Convert the file with the legacy type to PQ2_0 first{, with "
                              "gguf-quantize}; that is exact."},
    [TK_CURE_UNMARK_OXIBONSAI] = {"{With gguf-edit, remove~Remove} oxibonsai.quant_format and make "
                                  "general.quantization_version u32:2."},
    [TK_CURE_KEEP_SPLIT] = {"{Give --keep-split with --shard~Keep the input's shards}."},
    [TK_CURE_OTHER_SHARD] = {"Ask for one of those."},
    [TK_CURE_SPLIT_FIRST] = {"Split the model first{, with gguf-edit --split}."},
    [TK_CURE_STRICT] = {"{--strict~Strict mode} turns the warnings above into a refusal."},
    [TK_CURE_ALLOW_ERRORS] = {"Correct it, or {give --allow-errors~allow errors}."},
    [TK_CURE_USE_SPLIT] = {"Leave the split keys alone, and {use --split~split the plan}."},
    [TK_CURE_UNFOLD_INSTEAD] = {"To get a plain model, {use gguf-hadamard unfold~unfold it}."},
    [TK_CURE_REFOLD] = {"To change a rotation, {use gguf-hadamard }unfold and then fold."},
    [TK_CURE_LEAVE_ROTATION] = {"Leave the keys that describe the rotation as they are. To change "
                                "it, {use gguf-hadamard }unfold and then fold."},
    [TK_CURE_KEEP_RESIDUE] = {"To keep it, choose F16 or F32; to erase it on purpose, {give "
                              "--lossy~choose a lossy method}."},
    [TK_CURE_NAME_TENSORS] = {"To convert other tensors, name them{ with --tensor-type}."},
    [TK_CURE_PICK_TEMPLATE] = {"Take one template out first: jq -je '.. | objects | select(.name "
                               "== \"default\").template' FILE > chat.jinja"},
    [TK_CURE_UNQUOTE_TEMPLATE] = {"Take the quotes off first: jq -j . FILE > chat.jinja"},
    [TK_CURE_WIDER_ORIGINAL] =
        {"Its levels look like those of ordinary weights that were rounded{, as by --lossy}, which "
         "ruins a model that was not trained for them. Use the original in a wider type, such as "
         "Q8_0."},
    [TK_CURE_SMALLER_GROUP] = {"Choose a type with a smaller group, such as Q2_0."},
    [TK_CURE_OTHER_ORDER] =
        {"If an ARM build of bitnet.cpp from November 2025 or later wrote the file, "
         "it must be read {with --i2s-order arm~in that build's order}."},
    [TK_CURE_NAME_BASE] = {"{To convert it, give gguf-quantize --base BASE; to merge or check it, "
                           "name the base and give --lora~Merge it into that model with PEFT}."},
    [TK_CURE_NAME_PRETOKENIZER] = {"Find llama.cpp's name for the rule, in the model's GGUF "
                                   "edition or its convert_hf_to_gguf.py, and set it{ with "
                                   "gguf-quantize --override-kv tokenizer.ggml.pre=str:NAME}."},
    [TK_CURE_HASH_WEIGHTS] = {"{Use gguf-hash --weights~Take the digest of its weights}, or check "
                              "its files with sha256sum."},
    [TK_CURE_NO_TOKENIZER] =
        {"Leave the tokenizer out{ with --no-tokenizer}, and copy in the original model's files."},
    [TK_CURE_EXPORT_FOR_HF] = {"{Give --format hf~Export it for transformers}, which unfolds it."},
    [TK_CURE_PACK_OR_HF] = {"Pack it first{, with gguf-quantize}, or {give --format hf~export it "
                            "for transformers}, which MLX loads too."},
    [TK_CURE_KEEP_ADAPTER_OR_LOSS] =
        {"Keep the adapter apart, and give it to the runtime{ with --lora}; or merge into Q8_0; or "
         "accept the loss with {--lossy~a lossy method}."},
    [TK_CURE_MERGE_ADAPTER] =
        {"Merge it into the model instead{, with gguf-quantize BASE OUT TYPE --lora ADAPTER}."},
    [TK_CURE_CONVERT_ADAPTER] =
        {"Convert the adapter again from its PEFT folder{, with gguf-quantize --base}."},
    [TK_CURE_RAISE_LIMIT] = {"{Give --max-size~Allow} $ or more."},
    [TK_CURE_RUN_PASSAGE] = {"For a verdict, run it without {--text~a text}."},
    [TK_CURE_RUN_ELSEWHERE] = {"Correct it if it is wrong, or use a runtime that has this one."},
    [TK_CURE_LONGER_TEXT] = {"Give a longer text, or a shorter {--}context."},
    [TK_CURE_MORE_MEMORY] = {"Give {--memory $~it $}, or a shorter {--}context."},
    [TK_CURE_OWN_IMATRIX] = {"If so, make one {with gguf-run imatrix~on an unfolded copy}."},
    [TK_CURE_SAME_TOKENS] = {"Give the reference's ids{ with --tokens}, or the same prompt."},
    [TK_CURE_LIST_VALUES] = {"{A trace without --against lists~See a trace for} the names."},
    [TK_CURE_TRACE_TOLERANCE] = {"Rounding to F16 or to 8 bits can do as much: to look past that, "
                                 "{give --tolerance 0.1~raise the tolerance}."},
    [TK_CURE_MORE_CHUNKS] = {"Calibrate on $ chunks or more{, with --chunks and a text that long, "
                             "or with --calibrate self}."},
    [TK_CURE_CALIBRATE] = {"Fit it to a text {with --calibrate self~by calibration}, or choose a "
                           "wider type, unless you will train it."},
    [TK_CURE_CALIBRATE_MORE] = {"Calibrate on more text{, with --chunks and --fold}, or choose a "
                                "wider type, unless you will train it."},
};
