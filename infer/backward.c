/* The backward pass: the frame of each half of a layer, the norms, and the head.
 *
 * Nothing is stored by the forward pass but the hidden states between the halves. A backward step
 * runs its half forward again, keeping the values that it would overwrite, and then goes through
 * the same steps in reverse. Each mixer and feed-forward has those beside its forward step. */
#include "infer/steps.h"

#include <assert.h>
#include <math.h>

float *tk_pass_zeros(tk_pass *pass, size_t count)
{
    float *zeros = tk_pass_room(pass, count * sizeof *zeros);
    return zeros ? memset(zeros, 0, count * sizeof *zeros) : NULL;
}

static float *copy_of(tk_pass *pass, const float *x, size_t count)
{
    float *copy = tk_pass_room(pass, count * sizeof *x);
    return copy ? memcpy(copy, x, count * sizeof *x) : NULL;
}

bool tk_pass_keep(tk_pass *pass, tk_role role, const float *x, size_t count)
{
    return !pass->is_backward || (pass->kept[role] = copy_of(pass, x, count));
}

/* With y = r x ⊙ w and g = dy ⊙ w, dx = r g − r³ x mean(g ⊙ x). */
void tk_norm_back(const float *x, const float *weights, size_t size, float epsilon, float *dy)
{
    const tk_arithmetic *math = tk_arithmetic_get();
    float r = 1 / sqrtf(math->dot(x, x, size) / (float)size + epsilon);
    if (weights)
        math->multiply(dy, dy, weights, size);
    math->add_scaled(dy, x, -r * r * math->dot(dy, x, size) / (float)size, size);
    math->scale(dy, r, size);
}

typedef struct norming {
    const float *x, *weights;
    size_t width, run;
    float epsilon, *dy;
} norming;

static bool normalize_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const norming *n = context;
    for (size_t at = token * n->width; at < (token + 1) * n->width; at += n->run)
        tk_norm_back(n->x + at, n->weights, n->run, n->epsilon, n->dy + at);
    return true;
}

/* The logarithm of a gain has the gradient Σ dy ⊙ y. */
static bool add_gain_gradients(tk_pass *pass, const tk_tensor *norm, const norming *n)
{
    const tk_observer *observer = &pass->options.observer;
    float *sums =
        observer->gain_gradients ? observer->gain_gradients(observer->context, norm) : NULL;
    float *y = sums ? tk_pass_zeros(pass, n->run) : NULL;
    for (size_t at = 0; y && at < pass->tokens * n->width; at += n->run) {
        pass->math->rms_norm(n->x + at, n->weights, n->run, n->epsilon, y);
        pass->math->add_products(sums, n->dy + at, y, n->run);
    }
    return !sums || y;
}

bool tk_pass_normalize_back(tk_pass *pass, tk_role role, float *dy, size_t width)
{
    const tk_tensor *norm = pass->roles[role].weight;
    if (!norm)
        return true;
    norming n = {pass->kept[role], tk_pass_vector(pass, norm),  width,
                 norm->count,      (float)pass->model->epsilon, dy};
    return n.weights && add_gain_gradients(pass, norm, &n) &&
           tk_parallel(pass->work, pass->tokens, normalize_token, &n, pass->report);
}

bool tk_pass_project_back(tk_pass *pass, tk_role role, const float *dy)
{
    return tk_pass_multiply_back(pass, role, NULL, pass->normalized, pass->tokens, dy,
                                 pass->input_gradient);
}

float *tk_pass_result_gradient(tk_pass *pass)
{
    size_t width = pass->model->width, count = pass->tokens * width;
    float *dy = copy_of(pass, pass->gradient, count);
    if (!dy)
        return NULL;
    pass->math->scale(dy, (float)pass->model->residual_scale, count);
    pass->kept[pass->post_norm] = pass->values;
    return tk_pass_normalize_back(pass, pass->post_norm, dy, width) ? dy : NULL;
}

float *tk_pass_last_back(tk_pass *pass, tk_role role, const float *x)
{
    if (pass->roles[pass->post_norm].weight && !tk_pass_project(pass, role, x, pass->values))
        return NULL;
    float *dy = tk_pass_result_gradient(pass);
    float *dx = dy ? tk_pass_zeros(pass, pass->tokens * pass->roles[role].weight->dims[0]) : NULL;
    return dx && tk_pass_multiply_back(pass, role, NULL, x, pass->tokens, dy, dx) ? dx : NULL;
}

static bool begin(tk_pass *pass, uint64_t layer, tk_role norm, const float *hidden)
{
    assert(!pass->options.cache);
    size_t width = pass->model->width, count = pass->tokens * width;
    tk_pass_enter(pass, layer);
    pass->is_backward = true;
    memcpy(pass->values, hidden, count * sizeof *hidden);
    return tk_pass_normalize(pass, norm, "", pass->values, width) &&
           (pass->normalized = copy_of(pass, pass->values, count)) &&
           (pass->input_gradient = tk_pass_zeros(pass, count));
}

static bool end(tk_pass *pass, tk_role norm, float *gradient)
{
    size_t width = pass->model->width;
    if (!tk_pass_normalize_back(pass, norm, pass->input_gradient, width))
        return false;
    pass->math->add_scaled(gradient, pass->input_gradient, 1, pass->tokens * width);
    return true;
}

bool tk_pass_mixer_back(tk_pass *pass, size_t layer, const float *hidden, float *gradient)
{
    pass->gradient = gradient;
    pass->post_norm = TK_ROLE_MIXER_POST_NORM;
    return begin(pass, layer, TK_ROLE_MIXER_NORM, hidden) &&
           tk_mixer_of(pass->layer)->backward(pass) && end(pass, TK_ROLE_MIXER_NORM, gradient);
}

bool tk_pass_ffn_back(tk_pass *pass, size_t layer, const float *hidden, float *gradient)
{
    pass->gradient = gradient;
    pass->post_norm = TK_ROLE_FFN_POST_NORM;
    return begin(pass, layer, TK_ROLE_FFN_NORM, hidden) && tk_ffn_of(pass->layer)->backward(pass) &&
           end(pass, TK_ROLE_FFN_NORM, gradient);
}

typedef struct head {
    const tk_pass *pass;
    tk_loss_gradient *loss;
    void *context;
    size_t first; /* token */
    float *logits;
    float *slopes; /* for each worker, if the logits are capped */
} head;

/* Goes on from the loss to the head's own outputs. The slope of tanh is 1 − tanh². */
static bool start_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)report;
    const head *h = context;
    const tk_hyperparameters *model = h->pass->model;
    size_t count = model->vocabulary;
    float *logits = h->logits + token * count, *slopes = h->slopes + worker * count;
    float cap = (float)model->logit_cap;
    for (size_t i = 0; cap != 0 && i < count; i++)
        slopes[i] = 1 - logits[i] * logits[i] / (cap * cap);
    h->loss(h->context, h->first + token, logits, count);
    if (cap != 0)
        h->pass->math->multiply(logits, logits, slopes, count);
    h->pass->math->scale(logits, (float)(1 / model->logit_divisor), count);
    return true;
}

bool tk_pass_end_back(tk_pass *pass, const float *hidden, tk_loss_gradient *loss, void *context,
                      float *gradient)
{
    size_t width = pass->model->width, vocabulary = pass->model->vocabulary;
    size_t parts = tk_divide_up(pass->tokens, TK_HEAD_TOKENS);
    head h = {pass, loss, context};
    bool ok = begin(pass, TK_NO_LAYER, TK_ROLE_OUTPUT_NORM, hidden) &&
              (h.slopes = tk_pass_zeros(pass, tk_work_threads(pass->work) * vocabulary));
    for (size_t count; ok && h.first < pass->tokens; h.first += count) {
        count = tk_min(tk_divide_up(pass->tokens, parts), pass->tokens - h.first);
        const float *x = pass->normalized + h.first * width;
        ok = tk_pass_load(pass, TK_ROLE_OUTPUT, x, count) &&
             (h.logits = tk_pass_logits(pass, 0, vocabulary)) &&
             tk_parallel(pass->work, count, start_token, &h, pass->report) &&
             tk_pass_multiply_back(pass, TK_ROLE_OUTPUT, NULL, x, count, h.logits,
                                   pass->input_gradient + h.first * width);
    }
    memset(gradient, 0, pass->tokens * width * sizeof *gradient);
    return ok && end(pass, TK_ROLE_OUTPUT_NORM, gradient);
}
