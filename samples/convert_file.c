/* Converts a model to another type, exactly or not at all.
 *
 *     convert_file tiny-PQ2_0.gguf out.gguf PTQ1_0 */
#include <ternkit/ternkit.h>

#include <stdio.h>

static bool convert(const char *in, const char *out, tk_type type, tk_report *report)
{
    tk_model *model = tk_model_open(in, NULL, report);
    tk_plan *plan = model ? tk_plan_new(model, report) : NULL;
    bool ok = plan && tk_plan_quantize(plan, &(tk_quantize_options){.type = type}, report) &&
              tk_plan_run(plan, out, NULL, NULL, report);
    if (ok)
        printf("wrote %s, %s\n", out, tk_plan_is_exact(plan) ? "exact" : "rounded");
    tk_plan_free(plan);
    tk_model_close(model);
    return ok;
}

int main(int argc, char **argv)
{
    tk_type type = argc == 4 ? tk_type_from_name(argv[3]) : TK_UNKNOWN;
    tk_report *report = tk_can_encode(type) ? tk_report_new() : NULL;
    if (!report) {
        fputs("usage: convert_file IN OUT TYPE\n", stderr);
        return 2;
    }
    bool ok = convert(argv[1], argv[2], type, report);
    for (size_t i = 0; i < tk_report_size(report); i++) {
        const tk_finding *finding = tk_report_at(report, i);
        fprintf(stderr, "%s: %s %s\n", tk_severity_name(finding->severity), finding->message,
                finding->cure ? finding->cure : "");
    }
    tk_report_free(report);
    return ok ? 0 : 1;
}
