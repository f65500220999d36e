/* From a base model and an adapter to a file to publish: merges them, rounds the result to a mix of
 * types with calibration, and then measures how far it is from the base.
 *
 *     publish base/ adapter/ text.txt out.gguf Q4_K_M */
#include <ternkit/ternkit.h>

#include <stdio.h>

static bool convert(const tk_model *base, char **argv, tk_report *report)
{
    tk_model *adapter = tk_adapter_open(argv[2], base, NULL, report);
    tk_plan *plan = adapter ? tk_plan_new(base, report) : NULL;
    bool ok = plan && tk_plan_merge(plan, adapter, 1, report) &&
              tk_plan_quantize(plan, &(tk_quantize_options){.mix = argv[5]}, report) &&
              tk_plan_assign(plan, "general.finetune=string:tuned", report) &&
              tk_plan_calibrate(plan, &(tk_calibration_options){.path = argv[3]}, NULL, report) &&
              tk_plan_run(plan, argv[4], NULL, NULL, report);
    tk_plan_free(plan);
    tk_model_close(adapter);
    return ok;
}

static bool score(const char *path, const tk_model *base, tk_report *report)
{
    tk_model *model = tk_model_open(path, NULL, report);
    tk_run_result *result = model && tk_check_model(model, report)
                                ? tk_run(model, &(tk_run_options){.reference = base}, NULL, report)
                                : NULL;
    bool talks_sense = result && result->verdict == TK_VERDICT_SENSE;
    if (result)
        printf("%s: perplexity %.2f, KL divergence %.4f from the base\n",
               tk_verdict_name(result->verdict), result->perplexity, result->divergence);
    tk_run_result_free(result);
    tk_model_close(model);
    return talks_sense;
}

int main(int argc, char **argv)
{
    tk_report *report = argc == 6 ? tk_report_new() : NULL;
    if (!report) {
        fputs("usage: publish BASE ADAPTER TEXT OUT MIX\n", stderr);
        return 2;
    }
    tk_model *base = tk_model_open(argv[1], NULL, report);
    bool ok = base && convert(base, argv, report) && score(argv[4], base, report);
    for (size_t i = 0; i < tk_report_size(report); i++) {
        const tk_finding *finding = tk_report_at(report, i);
        fprintf(stderr, "%s: %s %s\n", tk_severity_name(finding->severity), finding->message,
                finding->cure ? finding->cure : "");
    }
    tk_model_close(base);
    tk_report_free(report);
    return ok ? 0 : 1;
}
