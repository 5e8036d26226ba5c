/* web_assets.h - the scripts and style sheets in web/, as the build has joined them. */
#pragma once

/* The flame graph, which the SVG and the page share. */
extern const char web_graph_script[], web_graph_style[];

/* What each of them adds to it. */
extern const char web_svg_script[];
extern const char web_page_script[], web_page_style[];
