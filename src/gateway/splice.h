/* Passes a flow's bytes both ways without looking at them. */
#pragma once

#include "gateway/flow.h"

flow_step stage_splicing;
