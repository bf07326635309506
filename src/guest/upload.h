#pragma once

/* A file that replaces another is written under this prefix, and renamed when it is whole. */
#define UPLOAD_PREFIX ".berm-upload-"
