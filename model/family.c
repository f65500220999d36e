#include "model/family.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <strings.h>

/* The build writes families.inc, with a line FAMILY(NAME) for each model/families/NAME.c. */
#define FAMILY(name) extern const tk_family tk_##name##_family;
#include <families.inc>
#undef FAMILY

static const tk_family *const families[] = {
#define FAMILY(name) &tk_##name##_family,
#include <families.inc>
#undef FAMILY
};

/* These count through all families, and give NULL after the last. */
static const tk_architecture *architecture_at(size_t index)
{
    for (size_t i = 0; i < TK_COUNT(families); i++)
        for (const tk_architecture *a = families[i]->architectures; a && a->name; a++)
            if (index-- == 0)
                return a;
    return NULL;
}

static const tk_model_class *class_at(size_t index)
{
    for (size_t i = 0; i < TK_COUNT(families); i++)
        for (const tk_model_class *class = families[i]->classes; class && class->stem; class ++)
            if (index-- == 0)
                return class;
    return NULL;
}

static const tk_architecture *find_architecture(const tk_value *name)
{
    const tk_architecture *a;
    for (size_t i = 0; (a = architecture_at(i)); i++)
        if (tk_value_is_text(name, a->name))
            return a;
    return NULL;
}

const tk_architecture *tk_architecture_of(const tk_header *header)
{
    return find_architecture(tk_header_get(header, TK_KEY_ARCHITECTURE));
}

const tk_architecture *tk_architecture_named(const char *name)
{
    return find_architecture(&(tk_value){TK_VALUE_STRING, .data = name, .size = strlen(name)});
}

/* The class for an architecture in the family that defines it, or NULL. */
static const tk_model_class *own_class(const tk_architecture *architecture)
{
    for (size_t i = 0; i < TK_COUNT(families); i++)
        for (const tk_architecture *a = families[i]->architectures; a && a->name; a++)
            for (const tk_model_class *c = families[i]->classes; a == architecture && c && c->stem;
                 c++)
                if (strcmp(c->architecture, a->name) == 0)
                    return c;
    return NULL;
}

bool tk_architecture_can(const tk_architecture *a, tk_ability ability)
{
    if (!a)
        return false;
    const tk_model_class *class = own_class(a);
    const bool abilities[] = {
        [TK_RUNS] = a->describe_layer != NULL,
        [TK_IMPORTS] = class != NULL,
        [TK_FOLDS] = a->folds,
        [TK_FOLDS_HEAD] = a->folds_head,
        [TK_FOLDS_IN_MLX] = class && class->folds_in_mlx,
        [TK_IS_DRAFTER] = a->is_drafter,
        [TK_HAS_OLLAMA_ENGINE] = a->has_ollama_engine,
        [TK_HAS_EQUAL_LAYERS] = a->has_equal_layers,
        [TK_WINDOW_IS_IGNORED] = a->window_is_ignored,
    };
    return abilities[ability];
}

tk_name_list tk_architecture_list(tk_ability ability)
{
    tk_name_list list = {0};
    for (size_t i = 0; architecture_at(i); i++)
        if (tk_architecture_can(architecture_at(i), ability))
            tk_name_list_add(&list, architecture_at(i)->name);
    return list;
}

tk_name_list tk_model_type_list(void)
{
    tk_name_list list = {0};
    for (size_t i = 0; class_at(i); i++)
        if (i == 0 || strcmp(class_at(i)->model_type, class_at(i - 1)->model_type) != 0)
            tk_name_list_add(&list, class_at(i)->model_type);
    return list;
}

static bool is_called(const tk_model_class *class, const char *name, const char *model_type)
{
    if (!name)
        return strcmp(model_type, class->model_type) == 0 ||
               (class->multimodal_type && strcmp(model_type, class->multimodal_type) == 0);
    size_t length = strlen(class->stem);
    return strncasecmp(name, class->stem, length) == 0 &&
           (strcmp(name + length, "ForCausalLM") == 0 || strcmp(name + length, "Model") == 0 ||
            (class->multimodal_type && strcmp(name + length, "ForConditionalGeneration") == 0));
}

const tk_model_class *tk_class_named(const char *name, const char *model_type,
                                     tk_activation activation)
{
    const tk_model_class *found = NULL, *class;
    for (size_t i = 0; (class = class_at(i)); i++) {
        if (!is_called(class, name, model_type))
            continue;
        if (tk_architecture_named(class->architecture)->activation == activation)
            return class;
        found = found ? found : class;
    }
    return found;
}

const tk_setting *tk_class_setting(const tk_model_class *class, const char *name)
{
    for (const tk_setting *setting = class->settings; name && setting->name; setting++)
        if (strcmp(setting->name, name) == 0 ||
            (setting->stands_for && strcmp(setting->stands_for, name) == 0))
            return setting;
    return NULL;
}

static tk_parameter find_lacking(const tk_model_class *class, const tk_hyperparameters *model)
{
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++) {
        const char *setting = tk_parameter_about(p)->setting;
        if (setting && tk_parameter_is_read(model, p) && tk_parameter_get(model, p) != 0 &&
            !tk_class_setting(class, setting))
            return p;
    }
    return TK_PARAMETER_COUNT;
}

const tk_model_class *tk_class_of(const tk_hyperparameters *model, tk_parameter *lacking)
{
    const tk_model_class *found = own_class(model->architecture), *other;
    tk_parameter lost = found ? find_lacking(found, model) : TK_PARAMETER_COUNT;
    for (size_t i = 0; lost != TK_PARAMETER_COUNT && (other = class_at(i)); i++) {
        if (strcmp(other->architecture, model->architecture->name) == 0 &&
            find_lacking(other, model) == TK_PARAMETER_COUNT) {
            found = other;
            lost = TK_PARAMETER_COUNT;
        }
    }
    if (lacking)
        *lacking = lost;
    return found;
}
