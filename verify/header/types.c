/* Findings about tensor types: those of other forks, legacy layouts, a general.file_type that does
 * not fit them, and a shard from another edition. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "model/mixes.h"
#include "model/names.h"

#include <inttypes.h>

static const char *describe_foreign(uint32_t id)
{
    static const struct {
        uint32_t first, last;
        const char *what;
    } ranges[] = {
        {31, 33,
         "a retired repack of Q4_0, which no current runtime loads. Download the plain Q4_0 "
         "edition"},
        {36, 36,
         "BitNet's I2_S, but big-endian or with a part of a block at its end. Run it with "
         "bitnet.cpp, or download the model's BF16 edition and quantize that"},
        {159, 161,
         "one of ik_llama.cpp's repacks Q1_0_G128_R8 and PTQ1_0_R8. Run it with that, or download "
         "the plain edition"},
        {133, 143, "a type of ik_llama.cpp. Run it with that, or download another edition"},
        {144, 158,
         "a type of ik_llama.cpp, or of another fork with another meaning. Run it with the fork "
         "that wrote it, or download another edition"},
        {202, 399, "a type of ik_llama.cpp. Run it with that, or download another edition"},
        {TK_LAYOUT_FIRST_OWN_ID, TK_LAYOUT_FIRST_OWN_ID + 0xFFFF,
         "a ternkit layout that is newer than this version, or whose " TK_LAYOUT_VERSION_KEY
         " key is lost. Update ternkit, or repack the original again"},
    };
    for (size_t i = 0; i < TK_COUNT(ranges); i++)
        if (id >= ranges[i].first && id <= ranges[i].last)
            return ranges[i].what;
    return "which ternkit does not know. Run it with the fork that wrote it, or download another "
           "edition";
}

static void check_foreign(const tk_header *header, tk_report *report)
{
    uint32_t last_id = 0;
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        if ((tensor->type != TK_UNKNOWN && tensor->type != TK_I2_S) || tensor->id == last_id ||
            tensor->provider)
            continue;
        last_id = tensor->id;
        if (tensor->values)
            tk_warning(report, "type.i2_s", tk_at_tensor(tensor->name),
                       "%s has BitNet's ternary type I2_S (id 36), which llama.cpp lacks. Run it "
                       "with bitnet.cpp, or convert it to another low-bit type, which keeps every "
                       "level." TK_CURE "If an ARM build of bitnet.cpp from November 2025 or later "
                       "wrote the file, it must be read with --i2s-order arm.",
                       tensor->name);
        else
            tk_warning(report, tensor->type == TK_I2_S ? "type.i2_s" : "type.unknown",
                       tk_at_tensor(tensor->name),
                       "%s has the type id %" PRIu32
                       ", %s. Such tensors can be copied, but not checked or converted.",
                       tensor->name, tensor->id, describe_foreign(tensor->id));
    }
}

static void check_legacy(const tk_header *header, const uint64_t *weights, tk_report *report)
{
    if (weights[TK_Q2_0_LEGACY] + weights[TK_Q2_0_OXI] == 0)
        return;
    tk_note(report, "type.legacy_42", tk_nowhere(),
            "Id 42 has groups of 128 in this file (%s), where current runtimes expect 64 and "
            "complain of offsets. It converts exactly, to PQ2_0 or to Q2_0.",
            weights[TK_Q2_0_OXI] ? "OxiBonsai's layout" : "Prism's legacy layout");
    tk_offer(report, header->shell_path, TK_DO_PQ2_0, NULL, NULL);
}

/* `weights` counts the weights of each type. */
static void check_label(const tk_header *header, const uint64_t *weights, tk_report *report)
{
    uint64_t label;
    if (!tk_value_uint(tk_header_get(header, TK_KEY_FILE_TYPE), &label) || weights[TK_UNKNOWN] > 0)
        return;
    tk_type claimed = tk_type_from_file_type(label), most = TK_F32;
    for (tk_type type = 0; type < TK_TYPE_COUNT; type++)
        most = weights[type] > weights[most] ? type : most;
    /* Nearly every file has some F32, so that label means mostly F32. */
    bool present = claimed == TK_F32 ? most == TK_F32
                                     : weights[claimed] + weights[tk_stand_in_for(claimed)] > 0;
    present |= claimed == TK_Q1_0 && weights[TK_I2_S] > 0; /* BitNet took the same number */
    if (claimed == TK_UNKNOWN || present || weights[most] == 0 ||
        (uint64_t)tk_type_about(most)->file_type == label)
        return;
    tk_warning(report, "key.file_type", tk_at_key(TK_KEY_FILE_TYPE),
               TK_KEY_FILE_TYPE " says %s (%" PRIu64
                                "), but the weights are mostly %s. It is only a label, but people "
                                "choose files by it: correct it.",
               tk_type_name(claimed), label, tk_type_name(most));
    if (tk_type_about(most)->file_type != TK_NO_FILE_TYPE)
        tk_offer(report, header->shell_path, TK_DO_SET, TK_KEY_FILE_TYPE,
                 tk_label_format("u32:%d", tk_type_about(most)->file_type).text);
}

void tk_check_types(const tk_header *header, tk_report *report)
{
    uint64_t weights[TK_TYPE_COUNT] = {0};
    for (size_t i = 0; i < header->tensor_count; i++)
        weights[header->tensors[i].type] += header->tensors[i].count;
    check_foreign(header, report);
    check_legacy(header, weights, report);
    check_label(header, weights, report);
}

/* The low-bit type of the layers in a shard, or TK_UNKNOWN unless there is exactly one. */
static tk_type packing_of(const tk_shard *shard)
{
    tk_type packing = TK_UNKNOWN;
    for (size_t i = 0; i < shard->header->tensor_count; i++) {
        const tk_tensor *tensor = &shard->header->tensors[i];
        if (!tk_type_is_low_bit(tensor->type) || !tk_name_in_layer(tensor->name, &(uint64_t){0}))
            continue;
        if (packing != TK_UNKNOWN && packing != tensor->type)
            return TK_UNKNOWN;
        packing = tensor->type;
    }
    return packing;
}

/* If two editions of a model were split alike, their shards fit together, and only the types show
 * that one of them is a stray. */
void tk_check_editions(const tk_model *model, tk_report *report)
{
    size_t shards[TK_TYPE_COUNT] = {0}, last[TK_TYPE_COUNT] = {0};
    tk_type usual = TK_UNKNOWN;
    for (size_t i = 0; i < model->shard_count; i++) {
        tk_type packing = packing_of(&model->shards[i]);
        last[packing] = i;
        if (packing != TK_UNKNOWN && ++shards[packing] > shards[usual])
            usual = packing;
    }
    for (tk_type type = 0; type < TK_TYPE_COUNT; type++)
        if (type != TK_UNKNOWN && type != usual && shards[type] == 1)
            tk_warning(report, "shard.edition", tk_nowhere(),
                       "The weights are %s in %s, and %s in %s. Unless that is meant, one comes "
                       "from another edition: download the set again from one place.",
                       tk_type_name(type), tk_file_path(model->shards[last[type]].file),
                       tk_type_name(usual), tk_file_path(model->shards[last[usual]].file));
}
