#include "formats/write/flamegraph.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "base/hash.h"
#include "formats/calltree.h"
#include "formats/write/json.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 12
#define TOP 84
#define ROW 18
#define CHARACTER 7.25
#define NARROWEST 0.5

static const char script[] =
#include "formats/write/flamegraph.js.inc"
	;

static const char style_sheet[] =
	"svg { background: #fff }\n"
	"text { font: 12px 'DejaVu Sans Mono', Menlo, Consolas, monospace; fill: #1c1e21 }\n"
	"#header text { font: 13px system-ui, sans-serif; fill: #555b63 }\n"
	"#header #title { font-size: 18px; font-weight: 600; fill: #1c1e21 }\n"
	"#header #reset { fill: #0b57d0; cursor: pointer }\n"
	"#frames g { cursor: pointer }\n"
	"#frames g:hover rect { stroke: #1c1e21 }\n"
	"#frames .caller { opacity: .55 }\n"
	"#frames .match rect { fill: #f06ee6 }\n"
	"#tooltip { pointer-events: none }\n"
	"#tooltip rect { fill: #1c1e21; opacity: .94 }\n"
	"#tooltip text { fill: #fff }\n"
	"#search { width: 100%; height: 100%; box-sizing: border-box; padding: 0 8px;\n"
	"  font: 13px system-ui, sans-serif; border: 1px solid #b8bdc4; border-radius: 4px }\n";

enum style {
	LUA,
	RUBY,
	COMPILED,
	NATIVE,
	COLLECTOR,
	OTHER,
	GREW,
	SHRANK,
	SAME,
	STYLE_COUNT
};

static const struct {
	const char *legend;
	int red, green, blue;
} styles[STYLE_COUNT] = {
	[LUA] = { "Lua", 134, 182, 242 },
	[RUBY] = { "Ruby", 242, 142, 142 },
	[COMPILED] = { "JIT-compiled", 126, 211, 152 },
	[NATIVE] = { "native", 240, 208, 132 },
	[COLLECTOR] = { "garbage collector", 192, 164, 236 },
	[OTHER] = { NULL, 214, 218, 223 },
	[GREW] = { "larger share than in the base", 244, 112, 100 },
	[SHRANK] = { "smaller share", 100, 156, 244 },
	[SAME] = { "the same", 232, 234, 237 },
};

/* How a node looks.  Many nodes share one. */
struct look {
	const char *name, *file, *kind;
	int64_t line;
	uint32_t colour, compiled_percent;
};

struct graph {
	FILE *out;
	const struct view *view;
	struct calltree tree;
	struct table looks;
	uint32_t *look_ids;    /* by node */
	double largest_change; /* of any node's share, in points */
	uint32_t rows;         /* that hold a visible frame */
	bool used[STYLE_COUNT];
};

static int write_xml_bytes(const char *bytes, size_t size, void *out)
{
	for (size_t i = 0; i < size; i++) {
		if (bytes[i] == '<' || bytes[i] == '>' || bytes[i] == '&')
			fputs(bytes[i] == '<' ? "&lt;" : bytes[i] == '>' ? "&gt;" : "&amp;", out);
		else
			putc_unlocked(bytes[i], out);
	}
	return 0;
}

static void write_xml(FILE *out, const char *text)
{
	write_xml_bytes(text, strlen(text), out);
}

static double share_of(const struct graph *graph, const struct calltree_node *node)
{
	return view_percent(node->total.value, profile_info(graph->view->profile)->total);
}

static double change_of(const struct graph *graph, const struct calltree_node *node)
{
	return share_of(graph, node) -
	       view_percent(node->base.value, profile_info(graph->view->base)->total);
}

static double width_of(const struct graph *graph, const struct calltree_node *node)
{
	return (node->parent ? share_of(graph, node) / 100 : 1) * (WIDTH - 2 * MARGIN);
}

/* The colour of `style`, moved towards that of SAME. */
static uint32_t faded(enum style style, double strength)
{
	double rest = 1 - strength;
	long red = lround(styles[style].red * strength + styles[SAME].red * rest);
	long green = lround(styles[style].green * strength + styles[SAME].green * rest);
	long blue = lround(styles[style].blue * strength + styles[SAME].blue * rest);

	return (uint32_t)(red << 16 | green << 8 | blue);
}

static uint32_t colour_of(const struct graph *graph, const struct calltree_node *node,
			  enum style style)
{
	/* Neighbours of one kind differ a little, and a function always has the same shade. */
	if (!graph->view->base)
		return faded(style,
			     1 - (hash_bytes(0, node->name, strlen(node->name)) >> 61) / 24.0);

	double change = change_of(graph, node);
	double strength = graph->largest_change > 0 ? fabs(change) / graph->largest_change : 0;
	return faded(change > 0 ? GREW : SHRANK, round(strength * 32) / 32);
}

static enum style style_of(const struct calltree_node *node, enum profile_kind kind,
			   enum style caller)
{
	if (!strcmp(node->name, "[gc]") || (kind == PROFILE_NATIVE && caller == COLLECTOR))
		return COLLECTOR;
	if (kind == PROFILE_MARKER)
		return OTHER;
	if (node->compiled > node->total.value / 2)
		return COMPILED;
	return kind == PROFILE_LUA ? LUA : kind == PROFILE_RUBY ? RUBY : NATIVE;
}

static enum style add_look(struct graph *graph, uint32_t id, enum style caller)
{
	const struct calltree_node *node = calltree_node(&graph->tree, id);
	struct look look = { .name = node->name, .file = "", .kind = "" };
	enum style style = OTHER;

	if (node->location) {
		const struct profile *profile = graph->view->profile;
		const struct profile_location *location = profile_location(profile, node->location);
		const struct profile_function *function =
			profile_function(profile, location->function);

		style = style_of(node, function->kind, caller);
		look.kind = view_kind_name(function->kind);
		look.file = function->file;
		look.line = location->line;
		if (!*look.file && function->kind == PROFILE_NATIVE && location->mapping)
			look.file = profile_mapping(profile, location->mapping)->path;
	}
	look.colour = colour_of(graph, node, style);
	look.compiled_percent = (uint32_t)lround(view_percent(node->compiled, node->total.value));
	graph->look_ids[id] = table_intern(&graph->looks, &look);
	graph->used[style] |= !graph->view->base;
	return style;
}

static void choose_looks(struct graph *graph)
{
	uint32_t count = graph->tree.nodes.count;
	AUTO(free) uint8_t *node_styles = xcalloc(count + 1, 1);

	graph->used[GREW] = graph->used[SHRANK] = graph->used[SAME] = graph->view->base != NULL;
	for (uint32_t id = 1; graph->view->base && id <= count; id++) {
		const struct calltree_node *node = calltree_node(&graph->tree, id);

		if (node->total.value)
			graph->largest_change =
				fmax(graph->largest_change, fabs(change_of(graph, node)));
	}
	for (uint32_t id = CALLTREE_ROOT; id; id = calltree_next(&graph->tree, id, true)) {
		const struct calltree_node *node = calltree_node(&graph->tree, id);

		node_styles[id] = add_look(graph, id, node_styles[node->parent]);
		if (width_of(graph, node) >= NARROWEST)
			graph->rows = MAX(graph->rows, node->depth + 1);
	}
}

static void write_header(const struct graph *graph)
{
	AUTO(free) char *totals = view_totals(graph->view->profile);
	FILE *out = graph->out;
	int x = MARGIN;

	fprintf(out, "<g id='header'>\n<text id='title' x='%d' y='27'>", MARGIN);
	write_xml(out, view_program(graph->view));
	fprintf(out, "</text>\n<text x='%d' y='48'>", MARGIN);
	write_xml(out, totals);
	if (graph->view->base) {
		AUTO(free) char *base_totals = view_totals(graph->view->base);

		fputs("; the base has ", out);
		write_xml(out, base_totals);
	}
	fputs("</text>\n", out);
	for (enum style style = 0; style < STYLE_COUNT; style++) {
		if (!graph->used[style] || !styles[style].legend)
			continue;
		fprintf(out,
			"<rect x='%d' y='61' width='12' height='12' rx='2' fill='#%06x'/>"
			"<text class='legend' x='%d' y='72'>%s</text>\n",
			x, faded(style, 1), x + 17, styles[style].legend);
		x += 36 + 7 * (int)strlen(styles[style].legend);
	}
	fputs("</g>\n", out);
}

/* The bytes that the first `characters` characters of `text` take. */
static size_t prefix_size(const char *text, size_t characters)
{
	size_t size = 0;

	for (; text[size] && characters; characters--)
		while ((text[++size] & 0xc0) == 0x80)
			;
	return size;
}

static void write_frame(const struct graph *graph, uint32_t id, double x)
{
	const struct calltree_node *node = calltree_node(&graph->tree, id);
	const struct look *look = table_at(&graph->looks, graph->look_ids[id]);
	double width = width_of(graph, node);
	size_t room = (size_t)(fmax(width - 8, 0) / CHARACTER);
	uint32_t y = TOP + node->depth * ROW;
	FILE *out = graph->out;

	fputs("<g><title>", out);
	write_xml(out, node->name);
	fprintf(out,
		" (%s, %.2f%%)</title>"
		"<rect x='%.1f' y='%u' width='%.1f' height='%d' rx='2' fill='#%06x'/>",
		view_amount(graph->view->profile, node->total.value).text, share_of(graph, node), x,
		y, width > 2 ? width - 1 : width, ROW - 1, look->colour);
	if (room >= 3) {
		bool cut = node->name[prefix_size(node->name, room)];

		fprintf(out, "<text x='%.1f' y='%u'>", x + 4, y + ROW - 5);
		write_xml_bytes(node->name, prefix_size(node->name, room - cut), out);
		fputs(cut ? "&#8230;</text>" : "</text>", out);
	}
	fputs("</g>\n", out);
}

static void write_frames(const struct graph *graph)
{
	AUTO(free) double *next_x = xcalloc(graph->rows + 1, sizeof *next_x);

	fputs("<g id='frames'>\n", graph->out);
	next_x[0] = MARGIN;
	for (uint32_t id = CALLTREE_ROOT; id;) {
		const struct calltree_node *node = calltree_node(&graph->tree, id);
		double x = next_x[node->depth], width = width_of(graph, node);

		next_x[node->depth] += width;
		if (width >= NARROWEST) {
			write_frame(graph, id, x);
			next_x[node->depth + 1] = x;
		}
		id = calltree_next(&graph->tree, id, width >= NARROWEST);
	}
	fputs("</g>\n", graph->out);
}

static void write_json(FILE *out, json_t *value)
{
	json_emit(value, write_xml_bytes, out);
}

/* Four numbers for each node, callers first: its look, depth, own value, and own count or, in a
 * comparison, own value in the base.  Most of the last two are 0, which keeps the file small. */
static void write_nodes(const struct graph *graph)
{
	for (uint32_t id = CALLTREE_ROOT; id; id = calltree_next(&graph->tree, id, true)) {
		struct calltree_weight own, own_base;

		calltree_own(&graph->tree, id, &own, &own_base);
		fprintf(graph->out, "%s%u,%u,%" PRId64 ",%" PRId64, id == CALLTREE_ROOT ? "" : ",",
			graph->look_ids[id] - 1, calltree_node(&graph->tree, id)->depth, own.value,
			graph->view->base ? own_base.value : own.count);
	}
}

static void write_data(const struct graph *graph)
{
	const struct profile *base = graph->view->base;
	FILE *out = graph->out;

	fputs("<metadata id='data'>{\"settings\":", out);
	write_json(out, json_pack("{si si si sf sf ss ss*}", "margin", MARGIN, "top", TOP, "row",
				  ROW, "character", CHARACTER, "narrowest", NARROWEST, "unit",
				  profile_info(graph->view->profile)->unit, "baseUnit",
				  base ? profile_info(base)->unit : NULL));
	fputs(",\n\"looks\":[", out);
	for (uint32_t id = 1; id <= graph->looks.count; id++) {
		const struct look *look = table_at(&graph->looks, id);

		fputs(id > 1 ? ",\n" : "", out);
		write_json(out,
			   json_pack("[sssIii]", look->name, look->kind, look->file,
				     (json_int_t)look->line, look->colour, look->compiled_percent));
	}
	fputs("],\n\"nodes\":[", out);
	write_nodes(graph);
	fputs("]}</metadata>\n", out);
}

void flamegraph_write(FILE *out, const struct view *view)
{
	struct graph graph = { .out = out, .view = view, .looks = TABLE_OF_KEYS(struct look) };

	calltree_init(&graph.tree, view);
	graph.look_ids = xcalloc(graph.tree.nodes.count + 1, sizeof *graph.look_ids);
	choose_looks(&graph);

	uint32_t height = TOP + graph.rows * ROW + MARGIN;
	fprintf(out,
		"<?xml version='1.0' encoding='UTF-8'?>\n"
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%u' viewBox='0 0 %d "
		"%u'>\n"
		"<style>\n%s</style>\n<rect width='100%%' height='100%%' fill='#fff'/>\n",
		WIDTH, height, WIDTH, height, style_sheet);
	write_header(&graph);
	write_frames(&graph);
	write_data(&graph);
	fprintf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", script);

	calltree_guard(&graph.tree);
	table_deinit(&graph.looks);
	free(graph.look_ids);
}
