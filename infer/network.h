/* A header, read as a network: each tensor in its role. Every size and shape is checked here, so
 * that the forward pass need check none. */
#ifndef TK_INFER_NETWORK_H
#define TK_INFER_NETWORK_H

#include "hadamard/rotation.h"
#include "model/tensors.h"

/* The tensors are NULL for a role that is not filled. */
typedef struct tk_role_tensors {
    const tk_tensor *weight;
    const tk_tensor *bias;
    const tk_basis *basis;    /* of `weight`, if that is not the one that the rotation gives */
    const tk_tensor *factors; /* see quant/factors.h */
} tk_role_tensors;

typedef struct tk_network_layer {
    tk_layer description;
    tk_role_tensors roles[TK_ROLE_COUNT];
} tk_network_layer;

typedef struct tk_network {
    tk_hyperparameters model;
    /* The caller sets it, and the network then owns it. It may stay NULL if every weight has a
     * basis. */
    tk_rotation *rotation;
    tk_network_layer ends; /* the roles outside the layers; a tied output is the embedding */
    size_t layer_count;    /* without MTP layers */
    tk_network_layer layers[];
} tk_network;

/* A layer, or for the index after the last, the ends. */
static inline tk_network_layer *tk_layer_at(tk_network *network, size_t index)
{
    return index < network->layer_count ? &network->layers[index] : &network->ends;
}

static inline tk_basis tk_basis_of(const tk_network *network, tk_role_tensors w)
{
    return w.basis ? *w.basis : tk_rotation_basis(network->rotation, w.weight);
}

/* Models that run side by side. Of two or more, the last is the reference for the others, which
 * have vocabularies of its size. */
enum { TK_MAX_MODELS = 33 };

/* The header must outlive the network. Fails with "run.unsupported" for what
 * the forward pass lacks, and with "run.key" or "run.tensor" for a model that contradicts itself.
 */
tk_network *tk_network_read(const tk_header *header, tk_report *report);
void tk_network_free(tk_network *network);

/* Gives it the rotation that its header declares. Returns NULL for NULL, and after a failure, which
 * frees the network. */
tk_network *tk_with_rotation(tk_network *network, tk_report *report);

/* What is to be read in place of one of the header's tensors, and in which basis. */
typedef tk_role_tensors tk_substitute(void *context, const tk_tensor *tensor);

/* Has a network read other tensors of the same shapes. */
void tk_network_substitute(tk_network *network, tk_substitute *substitute, void *context);

/* With LongRoPE, a text of more tokens than this is computed otherwise from its start, so a cache
 * of fewer is of no use. SIZE_MAX for other models. */
size_t tk_network_turning_point(const tk_network *network);

/* Adds the error "run.not_finite", for a model that computes NaN or infinity. Returns false. */
bool tk_refuse_not_finite(const tk_network *network, tk_report *report);

#endif
