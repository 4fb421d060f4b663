// Sets the clock, and settles the model.
#pragma once

#include <stdexcept>

#include "Vcore.h"
#include "Vcore___024root.h"

#if VERILATOR_VERSION_INTEGER == 5052000 && !VM_TRACE

// The pinned release's eval() spends as long on virtual calls, a lock and a message queue as a
// lightly loaded core spends on its logic. This runs the same regions in the same order, directly.
// Where they can be taken in, the compiler knows the clock's level, and drops what cannot happen at it.
#ifdef Q8MM_ONE_FILE
#define Q8MM_REGION [[gnu::always_inline]] inline
#else
#define Q8MM_REGION
#endif
void Vcore___024root___eval_sample(Vcore___024root*);
Q8MM_REGION bool Vcore___024root___eval_ico(Vcore___024root*, CData first);
Q8MM_REGION bool Vcore___024root___eval_act(Vcore___024root*);
bool Vcore___024root___eval_inact(Vcore___024root*);
bool Vcore___024root___eval_nba(Vcore___024root*);
bool Vcore___024root___eval_obs(Vcore___024root*);
bool Vcore___024root___eval_react(Vcore___024root*);
void Vcore___024root___eval_postponed(Vcore___024root*);

// The model must have been through eval() once, which initialises it.
template <bool kLevel>
inline void evaluate(Vcore& core) {
    constexpr int kMostRounds = 10000;
    Vcore___024root* const root = core.rootp;
    const auto round = [root]() __attribute__((always_inline)) {
        root->clk_i = kLevel;
        return Vcore___024root___eval_act(root) || Vcore___024root___eval_inact(root) || Vcore___024root___eval_nba(root)
               || Vcore___024root___eval_obs(root) || Vcore___024root___eval_react(root);
    };
    int rounds = 0;
    root->clk_i = kLevel;
    Vcore___024root___eval_sample(root);
    if (Vcore___024root___eval_ico(root, true))
        while (Vcore___024root___eval_ico(root, false) && ++rounds < kMostRounds) continue;
    while (round() && ++rounds < kMostRounds) continue;
    if (rounds >= kMostRounds) throw std::runtime_error("the logic does not settle: it has a combinational loop");
    Vcore___024root___eval_postponed(root);
}

#else

template <bool kLevel>
inline void evaluate(Vcore& core) {
    core.clk_i = kLevel;
    core.eval();
}

#endif

#ifdef Q8MM_ONE_FILE
#include "hot.h"  // The build writes it, to include the model's own code.
#endif
