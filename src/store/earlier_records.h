// Records that only earlier releases wrote, read as those that took their place.
#pragma once

#include "model/operator.h"
#include "store/segment.h"

namespace kautopsy::store {

// Each gives the segment's records of that sort, whichever release wrote them.
std::vector<Operator> operators_in(Segment& segment);
std::vector<ReportedFault> reported_faults_in(Segment& segment);

}  // namespace kautopsy::store
