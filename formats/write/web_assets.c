#include "formats/write/web_assets.h"

const char web_graph_script[] =
#include "formats/write/graph_script.inc"
	;

const char web_graph_style[] =
#include "formats/write/graph_style.inc"
	;

const char web_svg_script[] =
#include "formats/write/svg_script.inc"
	;

const char web_page_script[] =
#include "formats/write/page_script.inc"
	;

const char web_page_style[] =
#include "formats/write/page_style.inc"
	;
