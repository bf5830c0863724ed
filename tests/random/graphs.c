/* Actions that capture, launch and destroy graphs. A graph fills each block that it allocates and
 * reads each that it frees, so the race checker judges every launch. */
#include "model.h"

enum { MOST_CAPTURED_ACTIONS = 16, MAX_INPUTS = 2 };

typedef struct capture {
    worker *worker;
    family *family;
    stream lanes[2]; /* the origin, and a stream forked from it or the origin again */
    bool announced;
    item_list blocks;
    item inputs[MAX_INPUTS]; /* ordinary blocks, to be freed in the capture */
    size_t input_count;
} capture;

static family *any_family(worker *self) {
    family *chosen = &self->families[below(self, FAMILIES)];
    return chosen->order.handle ? chosen : NULL;
}

static graph *any_graph(worker *self, family *kin) {
    return kin && kin->graph_count ? &kin->graphs[below(self, kin->graph_count)] : NULL;
}

static bool can_run(const family *kin) {
    for (unsigned tag = 0; tag < TAG_COUNT; tag++)
        if (kin->tags_used >> tag & 1 && is_paused(tag))
            return false;
    return !kin->lost_inputs;
}

/* A stream whose next work follows all of the family's. */
static stream take_turn(worker *self, const family *kin) {
    stream s = any_stream(self, kin->order.device);
    stream_follow(s, kin->order);
    return s;
}

static void start_family(worker *self, family *kin) {
    *kin = (family){.order = stream_create_on(self->device, false),
                    .tag = self->tag,
                    .tags_used = 1U << self->tag};
    if (world.features & CLIENTS && below(self, 2))
        kin->contract = SLUICE_STREAM_OWNED((unsigned)below(self, OWNING_CLIENTS));
    if (!world.driver_watches_graphs || below(self, 2))
        CHECK_OK(STEP(NEVER_WAITS, sluice_graph_pool_create(&kin->pool, self->device)));
}

static void keep_for_graphs(block b) {
    world.kept_for_graphs[b.home.device] += most_pages_under(b.size);
}

static bool allocate_in_pool(worker *self, const family *kin, item *added, block_origin origin,
                             stream s) {
    *added = (item){.tag = kin->tag};
    origin.contract = kin->contract;
    size_t size = 1 + (any_size(self) / 4);
    sluice_status status = block_try_alloc_from(&added->block, size, origin, s);
    if (status != SLUICE_OK) {
        CHECK_FAILS(status, SLUICE_OUT_OF_MEMORY, "");
        return false;
    }
    count_as_live(*added);
    keep_for_graphs(added->block);
    return true;
}

static void choose_inputs(capture *self) {
    worker *owner = self->worker;
    for (uint64_t tries = below(owner, MAX_INPUTS + 1); tries > 0; tries--) {
        item *chosen = any_usable_item(owner);
        if (!chosen || chosen->block.contract || chosen->block.home.device != self->lanes[0].device)
            continue;
        block_hand_over(&chosen->block, self->lanes[0]);
        keep_for_graphs(chosen->block);
        self->family->tags_used |= 1U << chosen->tag;
        self->inputs[self->input_count++] = take_item(&owner->blocks, chosen);
    }
}

/* The stream-owned blocks of a stream that is captured are kept for the graph. */
static void keep_older_blocks(const worker *self) {
    for (const item *each = self->blocks.items; each < self->blocks.items + self->blocks.count;
         each++)
        if (each->block.contract)
            keep_for_graphs(each->block);
}

static bool must_announce(const capture *self) {
    return self->family->pool || self->lanes[0].attached || self->lanes[1].attached;
}

static void begin_capture(capture *self) {
    static const int modes[] = {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
                                CU_STREAM_CAPTURE_MODE_RELAXED};
    worker *owner = self->worker;
    for (size_t i = 0; i < COUNT_OF(self->lanes); i++)
        self->lanes[i] = owner->streams[self->family->order.device][below(owner, STREAMS)];
    stream origin = self->lanes[0];
    choose_inputs(self);
    keep_older_blocks(owner);
    forbid_context_fences();
    stream_follow(self->family->order, origin);
    self->announced = must_announce(self) || below(owner, 4) == 0;
    /* A captured fork orders no earlier work, and Sluice knows the origin only if it is told. */
    for (size_t i = 0; !self->announced && i < self->input_count; i++)
        block_record(self->inputs[i].block, origin);
    if (self->announced)
        CHECK_OK(STEP(rule_for_announcing(self->family->pool),
                      sluice_begin_capture(origin.device, origin.handle, self->family->pool)));
    CUDA(cuStreamBeginCapture_v2, (origin.handle, modes[below(owner, COUNT_OF(modes))]));
    stream_follow(self->lanes[1], origin);
    owner->capturing[0] = origin.handle;
    owner->capturing[1] = self->lanes[1].handle;
}

static void free_input(capture *self, stream lane) {
    item input = self->inputs[--self->input_count];
    block_hand_over(&input.block, lane);
    release(self->worker, input, true);
}

static void act_in_capture(capture *self) {
    worker *owner = self->worker;
    item_list *blocks = &self->blocks;
    stream lane = self->lanes[below(owner, 2)];
    item *chosen = blocks->count ? &blocks->items[below(owner, blocks->count)] : NULL;
    uint64_t draw = below(owner, 12);
    if (draw < 3)
        act(owner);
    else if (draw == 3 && self->input_count)
        free_input(self, lane);
    else if (draw == 4 && chosen)
        block_use(chosen->block, lane);
    else if (draw == 5 && chosen)
        block_hand_over(&chosen->block, lane);
    else if (draw < 9 && chosen)
        release(owner, take_item(blocks, chosen), true);
    else if (allocate_in_pool(owner, self->family, &blocks->items[blocks->count], (block_origin){0},
                              lane))
        blocks->count++;
}

static void end_capture(capture *self, graph *made) {
    worker *owner = self->worker;
    stream origin = self->lanes[0];
    while (self->input_count)
        free_input(self, origin);
    while (self->blocks.count > MAX_OUTPUTS)
        release(owner, take_item(&self->blocks, &self->blocks.items[0]), true);
    *made = (graph){.output_count = self->blocks.count};
    for (size_t i = 0; i < made->output_count; i++)
        made->outputs[i] = self->blocks.items[i];
    stream_follow(origin, self->lanes[1]);
    CUDA(cuStreamEndCapture, (origin.handle, &made->source));
    owner->capturing[0] = owner->capturing[1] = NULL;
    allow_context_fences();
    if (self->announced)
        CHECK_OK(STEP(NEVER_WAITS, sluice_end_capture(origin.device, origin.handle)));
    else
        world.has_untold_capture = true;
    CUDA(cuGraphInstantiateWithFlags, (&made->executable, made->source, 0));
    if (below(owner, 2)) {
        CUDA(cuGraphDestroy, (made->source));
        made->source = NULL;
    }
}

void capture_a_graph(worker *self) {
    family *kin = &self->families[below(self, FAMILIES)];
    if (is_paused(self->tag))
        return;
    if (!kin->order.handle)
        start_family(self, kin);
    else if (!kin->pool || kin->graph_count == MAX_GRAPHS || !can_run(kin))
        return;
    CUcontext previous = card_enter(kin->order.device);
    capture current = {.worker = self, .family = kin};
    begin_capture(&current);
    for (uint64_t left = below(self, MOST_CAPTURED_ACTIONS); left > 0; left--)
        act_in_capture(&current);
    end_capture(&current, &kin->graphs[kin->graph_count++]);
    card_leave(previous);
}

/* Another graph of the pool may overwrite the outputs, so they are read at once. */
static void launch(worker *self, const family *kin, graph *launched) {
    stream s = take_turn(self, kin);
    CUcontext previous = card_enter(s.device);
    CUDA(cuGraphLaunch, (launched->executable, s.handle));
    card_leave(previous);
    for (size_t i = 0; i < launched->output_count; i++) {
        launched->outputs[i].block.home = s;
        block_read(launched->outputs[i].block, s);
    }
    stream_follow(kin->order, s);
}

void launch_a_graph(worker *self) {
    family *kin = any_family(self);
    graph *chosen = any_graph(self, kin);
    if (chosen && can_run(kin))
        launch(self, kin, chosen);
}

static void free_last_output(worker *self, const family *kin, graph *owner) {
    item output = owner->outputs[--owner->output_count];
    output.block.home = take_turn(self, kin);
    release(self, output, false);
}

void free_an_output(worker *self) {
    family *kin = any_family(self);
    graph *chosen = any_graph(self, kin);
    if (chosen && chosen->output_count)
        free_last_output(self, kin, chosen);
}

void borrow_from_a_graph_pool(worker *self) {
    family *kin = any_family(self);
    if (!kin || !kin->pool || !can_run(kin))
        return;
    stream s = take_turn(self, kin);
    item borrowed;
    if (allocate_in_pool(self, kin, &borrowed, (block_origin){.graph_pool = kin->pool}, s))
        release(self, borrowed, true);
    stream_follow(kin->order, s);
}

/* Its launches may still be behind holds. */
static void destroy(worker *self, family *kin, graph *doomed) {
    while (doomed->output_count)
        free_last_output(self, kin, doomed);
    CUcontext previous = card_enter(kin->order.device);
    CUDA(cuGraphExecDestroy, (doomed->executable));
    if (doomed->source)
        CUDA(cuGraphDestroy, (doomed->source));
    card_leave(previous);
    *doomed = kin->graphs[--kin->graph_count];
}

void destroy_a_graph(worker *self) {
    family *kin = any_family(self);
    graph *chosen = any_graph(self, kin);
    if (chosen)
        destroy(self, kin, chosen);
}

static void release_pool(family *kin) {
    if (kin->pool)
        CHECK_OK(STEP(MAY_WAIT, sluice_graph_pool_release(kin->pool)));
    kin->pool = 0;
}

/* The outputs of its last launch live on as ordinary blocks. */
static void end_family(worker *self, family *kin) {
    if (world.driver_watches_graphs && below(self, 2))
        release_pool(kin);
    graph *last = any_graph(self, kin);
    if (last && can_run(kin)) {
        launch(self, kin, last);
        while (last->output_count && self->blocks.count < MAX_BLOCKS)
            self->blocks.items[self->blocks.count++] = last->outputs[--last->output_count];
    }
    while (kin->graph_count)
        destroy(self, kin, &kin->graphs[0]);
    release_pool(kin);
    stream_destroy(kin->order);
    *kin = (family){0};
}

void end_a_family(worker *self) {
    family *kin = any_family(self);
    if (kin)
        end_family(self, kin);
}

void be_rid_of_graphs(void) {
    for (worker *each = world.workers; each < world.workers + world.worker_count; each++)
        for (family *kin = each->families; kin < each->families + FAMILIES; kin++)
            if (kin->order.handle)
                end_family(each, kin);
    for (int device = 0; device < world.device_count; device++) {
        if (!world.kept_for_graphs[device])
            continue;
        go_all();
        trim_on(device, 0, SLUICE_WAIT | SLUICE_KEEP_RESERVED);
        world.kept_for_graphs[device] = 0;
    }
    world.has_untold_capture = false;
}
