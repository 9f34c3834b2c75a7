/* Where requests to S3 and STS go. */
#ifndef STK_IO_REMOTE_AWS_ENDPOINTS_H
#define STK_IO_REMOTE_AWS_ENDPOINTS_H

#include "io/remote/aws/profile.h"
#include "io/remote/identity.h"

stk_status stk_aws_route_read(const stk_aws_profile *profile, stk_aws_route *out);

/* Each adds a URL without a last slash. */
void stk_aws_add_bucket(stk_text *url, const stk_aws_route *route, const char *bucket,
                        const char *region);
void stk_aws_add_sts(stk_text *url, const stk_aws_profile *profile, const stk_aws_route *route);

#endif
