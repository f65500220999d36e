/* Where runtimes load a model, and compute something else than its checkpoint means. */
#ifndef TK_MODEL_DEPARTURES_H
#define TK_MODEL_DEPARTURES_H

#include "model/layer.h"

/* Adds a finding for each, which says from what length of text the two differ. */
void tk_report_departures(const tk_hyperparameters *model, tk_report *report);

#endif
